#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run(const Plan& plan, const Launcher& launcher) {
  if (plan.action == Action::Swap) return run_swap(plan, launcher);
  if (plan.action != Action::Copy && plan.action != Action::Cast) return run_update(plan, launcher);
  switch (plan.walk) {
    case Walk::Dense:
    case Walk::Rows: return run_rows(plan, launcher);
    case Walk::Transpose: return run_transpose(plan, launcher);
    case Walk::Packed: return run_packed(plan, launcher);
    case Walk::Strided: return run_strided(plan, launcher);
    case Walk::Reshape: return run_reshape(plan, launcher);
  }
}

}  // namespace blit::cuda
