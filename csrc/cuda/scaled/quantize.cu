#include "csrc/cuda/scaled/quantize_across.cuh"
#include "csrc/cuda/scaled/reduce.cuh"

namespace blit::cuda {

void run(const BlockQuantization& work, const Launcher& launcher) {
  work.is_across_rows() ? launch_quantization_across(work, launcher)
                        : launch_quantization(work, launcher);
}

void run(const Reduction& reduction, const Launcher& launcher) {
  visit_scalable_width(reduction.element.width(), [&](auto width) {
    launch_reduction<decltype(width)::value>(reduction, launcher);
  });
}

}  // namespace blit::cuda
