// The indexed blocks of layers that are laid out alike, as one job for a GPU or the host.
#pragma once

#include <span>

#include "csrc/cpu/blocks.h"
#include "csrc/indexed/blocks.h"

namespace blit {

// For `entries` of the indices from `first` on, as `queue` sees them and the layers.
cpu::BlockBatch block_batch(std::span<const Layer* const> alike, const BlockIndices& indices,
                            Queue queue, int64_t first, int64_t entries);

// `over_link` says that a GPU works on pinned memory.
void issue_blocks(Executor& executor, Queue queue, cpu::BlockBatch batch, bool over_link);

}  // namespace blit
