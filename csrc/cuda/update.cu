#include "csrc/cuda/rows.cuh"
#include "csrc/cuda/strided.cuh"
#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run_update(const Plan& plan, const Launcher& launcher) {
  visit_update(plan, [&](const auto& action) {
    if (plan.walk == Walk::Strided) return launch_elements<StridedMap>(plan, action, launcher);
    launch_rows(plan, action, launcher);
  });
}

}  // namespace blit::cuda
