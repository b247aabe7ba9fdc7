#include "ops/dispatch/versions.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include "ops/dispatch/kernels.h"
#include "ops/runtime/explanation.h"

namespace blit::ops {
namespace {

void bump(const at::Tensor& tensor, int64_t /*position*/ = 0) {
  if (!tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
}

}  // namespace

void check_versions(const c10::OperatorHandle& op, Values values) {
  if (c10::InferenceMode::is_enabled()) return;
  for_each_written(op, values, [&](const Argument& argument) {
    BLIT_CHECK(op_name(op), !argument->is_inference(), argument,
               " is an inference tensor, which cannot be written outside inference mode. Write to "
               "a clone() of it, or call this under torch.inference_mode()");
  });
}

void bump_versions(const c10::OperatorHandle& op, Values values) {
  for_each_written(op, values, [](const Argument& argument) { bump(argument.tensor); });
}

void version_kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                    torch::jit::Stack* stack) {
  const Values values = values_of(op, *stack);
  check_versions(op, values);
  // The call takes its arguments off the stack. Keeping a list costs one reference, not one each.
  c10::SmallVector<c10::IValue, 2> written;
  for (size_t i = 0; i < values.size(); ++i) {
    if (is_written(op.schema().arguments()[i])) written.push_back(values[i]);
  }
  {
    const at::AutoDispatchBelowADInplaceOrView below;
    op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
  }
  if (Explanation::active() != nullptr) return;
  for (const c10::IValue& value : written) for_each_tensor(value, bump);
}

}  // namespace blit::ops
