// Choosing a tile takes longer than a launch does, and programs repeat their layouts.
#pragma once

#include <optional>

#include "csrc/cuda/tile/geometry.h"
#include "csrc/cuda/tuning.h"

namespace blit::cuda {

// The launch for a Plan, if any tile fits it. It lasts until this thread's next call.
const std::optional<TileLaunch>& cached_tiles(const Plan& plan, const Tuning& tuning);

}  // namespace blit::cuda
