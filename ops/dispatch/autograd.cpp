#include <ATen/core/LegacyTypeDispatch.h>

#include "ops/dispatch/arguments.h"
#include "ops/dispatch/kernels.h"

namespace blit::ops {

void autograd_kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                     torch::jit::Stack* stack) {
  const bool grad_mode = c10::GradMode::is_enabled();
  for_each_tensor(op, *stack, [&](const Argument& argument, bool written) {
    const bool wants_grad = grad_mode && argument->requires_grad();
    BLIT_CHECK(op_name(op),
               !(wants_grad && written &&
                 (argument->is_view() ? argument->_base() : argument.tensor).is_leaf()),
               argument, " is a leaf that requires grad, so it cannot be written in grad mode");
    BLIT_CHECK(op_name(op), !wants_grad && !argument->_fw_grad(0).defined(), argument,
               " takes part in autograd, but the operator has no derivative. Use torch.no_grad()");
  });
  const at::AutoDispatchBelowAutograd below;
  op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
}

}  // namespace blit::ops
