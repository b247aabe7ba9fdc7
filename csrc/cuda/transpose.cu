#include "csrc/cuda/byte_transpose.cuh"
#include "csrc/cuda/transpose.cuh"
#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run_transpose(const Plan& plan, const Launcher& launcher) {
  if (suits_byte_tiles(plan, launcher.tuning)) return launch_byte_transpose(plan, launcher);
  visit_transfer(plan, [&](const auto& action) { launch_transpose(plan, action, launcher); });
}

}  // namespace blit::cuda
