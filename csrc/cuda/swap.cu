#include "csrc/cuda/swap.cuh"
#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run_swap(const Plan& plan, const Launcher& launcher) {
  visit_width(plan.dst_element.width(),
              [&](auto width) { launch_swap<decltype(width)::value>(plan, launcher); });
}

}  // namespace blit::cuda
