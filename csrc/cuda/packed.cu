#include "csrc/cuda/packed.cuh"
#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run_packed(const Plan& plan, const Launcher& launcher) {
  visit_transfer(plan, [&](const auto& action) { launch_packed(plan, action, launcher); });
}

}  // namespace blit::cuda
