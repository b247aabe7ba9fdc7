#include "csrc/cuda/rows.cuh"
#include "csrc/cuda/scaled/formula.cuh"
#include "csrc/cuda/strided.cuh"
#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run_convert(const Plan& plan, const Launcher& launcher) {
  if (plan.walk == Walk::Dense || plan.walk == Walk::Rows) {
    return visit_convert(plan, convert_lanes(plan.dst_width(), plan.src_width(), true),
                         [&](const auto& action) { launch_rows(plan, action, launcher); });
  }
  visit_convert(plan.conversion, plan.formula->terms, Located(plan),
                [&](const auto& action) { launch_elements<StridedMap>(plan, action, launcher); });
}

}  // namespace blit::cuda
