#include "csrc/cuda/scaled/formula.cuh"
#include "csrc/cuda/tile/tile.cuh"
#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run_convert(const Plan& plan, const TileLaunch& tiles, const Launcher& launcher) {
  visit_convert(plan, tiles.lanes,
                [&](const auto& action) { launch_tiles(plan, tiles, action, launcher); });
}

}  // namespace blit::cuda
