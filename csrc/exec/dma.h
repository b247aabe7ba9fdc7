// Copies by the driver: flat and pitched, in one element type, with no SM.
#pragma once

#include "csrc/exec/executor.h"

namespace blit {

// Whether the pair's bytes can move in a few efficient transfers.
bool dma_pays(const Pair& pair, const Limits& limits);

// The same for a layout and a packed buffer.
bool dma_pays(const Layout& layout, int64_t count, const Limits& limits);

// The pair must have common_axes().
void issue_dma(Executor& executor, Queue queue, const Pair& pair, int dst_device, int src_device);

}  // namespace blit
