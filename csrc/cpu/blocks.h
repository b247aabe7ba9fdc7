#pragma once

#include "csrc/indexed/block_batch.h"

namespace blit {

// Shares the blocks out among the threads, each whole. Its scratch does not grow with their number.
void copy_blocks_on_host(const BlockBatch& batch, const PlanLimits& limits,
                         cpu::ParallelFor parallel_for);

}  // namespace blit
