#include "csrc/cuda/quick_cast.cuh"
#include "csrc/cuda/rows.cuh"
#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run_rows(const Plan& plan, const Launcher& launcher) {
  visit_quick_transfer(plan, [&](const auto& action) { launch_rows(plan, action, launcher); });
}

}  // namespace blit::cuda
