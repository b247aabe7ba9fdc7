#include "csrc/cuda/quick_cast.cuh"
#include "csrc/cuda/tile/tile.cuh"
#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run_tiles(const Plan& plan, const TileLaunch& tiles, const Launcher& launcher) {
  const auto launch = [&](const auto& action) { launch_tiles(plan, tiles, action, launcher); };
  plan.action == Action::Swap ? visit_swap(plan, launch) : visit_quick_transfer(plan, launch);
}

}  // namespace blit::cuda
