#include "csrc/cuda/scaled/convert_batch.cuh"

namespace blit::cuda {

void run(const FormulaBatch& batch, const Launcher& launcher) {
  visit_convert(batch.conversion, batch.terms, Contiguous{},
                [&](const auto& action) { launch_numbered_runs(batch.runs, action, launcher); });
}

}  // namespace blit::cuda
