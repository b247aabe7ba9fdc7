#include "csrc/cuda/lists/batch.cuh"

namespace blit::cuda {

void run_dense(const Batch& batch, bool over_link, const Launcher& launcher) {
  visit_list_action(batch.kind,
                    [&](const auto& action) { launch_runs(batch, action, over_link, launcher); });
}

void run_boxes(const Batch& batch, const Launcher& launcher) {
  visit_list_action(batch.kind, [&](const auto& action) { launch_boxes(batch, action, launcher); });
}

}  // namespace blit::cuda
