#include <ATen/core/LegacyTypeDispatch.h>

#include "ops/dispatch/arguments.h"
#include "ops/dispatch/kernels.h"
#include "ops/runtime/explanation.h"

namespace blit::ops {

void version_kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                    torch::jit::Stack* stack) {
  // The call takes its arguments off the stack, so the counters are set aside first.
  c10::SmallVector<c10::VariableVersion, 2> versions;
  for_each_tensor(op, *stack, [&](const Argument& argument, bool written) {
    if (!written) return;
    if (argument->is_inference()) {
      BLIT_CHECK(op_name(op), c10::InferenceMode::is_enabled(), argument,
                 " is an inference tensor, which cannot be written outside inference mode");
    } else {
      versions.push_back(argument->unsafeGetTensorImpl()->version_counter());
    }
  });
  {
    const at::AutoDispatchBelowADInplaceOrView below;
    op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
  }
  if (Explanation::active() != nullptr) return;
  for (c10::VariableVersion& version : versions) version.bump();
}

}  // namespace blit::ops
