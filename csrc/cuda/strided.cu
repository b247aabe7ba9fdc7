#include "csrc/cuda/quick_cast.cuh"
#include "csrc/cuda/strided.cuh"
#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run_strided(const Plan& plan, const Launcher& launcher) {
  visit_quick_transfer(
      plan, [&](const auto& action) { launch_elements<StridedMap>(plan, action, launcher); });
}

}  // namespace blit::cuda
