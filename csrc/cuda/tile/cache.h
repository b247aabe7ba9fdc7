// Choosing a tile takes longer than a launch does, and programs repeat their layouts.
#pragma once

#include <functional>

#include "csrc/cuda/device_facts.h"
#include "csrc/cuda/tile/geometry.h"
#include "csrc/cuda/tuning.h"

namespace blit::cuda {

// The launch for a Plan, which lasts until this thread's next call. A layout that is small or new
// may never come again, so it gets none until going without has cost as much as the search will.
// Nor is there one if the axes that a tile needs span gigabytes.
const TileLaunch* cached_tiles(const Plan& plan, const Tuning& tuning, const DeviceFacts& device,
                               const std::function<bool()>& will_be_replayed);

}  // namespace blit::cuda
