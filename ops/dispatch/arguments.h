// What the boxed kernels share: the tensors on the stack, as the schema describes them.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "ops/checks.h"

namespace blit::ops {

inline Op op_name(const c10::OperatorHandle& op) {
  return op.schema().name().c_str() + std::string_view("blit::").size();
}

// Calls `visit(argument, written)` for every defined tensor, those in lists too.
template <class Visitor>
void for_each_tensor(const c10::OperatorHandle& op, const torch::jit::Stack& stack,
                     const Visitor& visit) {
  const std::vector<c10::Argument>& parameters = op.schema().arguments();
  const c10::IValue* value = stack.data() + (stack.size() - parameters.size());
  for (const c10::Argument& parameter : parameters) {
    const bool written = parameter.alias_info() != nullptr && parameter.alias_info()->isWrite();
    const auto visit_one = [&](const c10::IValue& item, int64_t position) {
      if (!item.isTensor() || !item.toTensor().defined()) return;
      visit(Argument{parameter.name().c_str(), item.toTensor(), position}, written);
    };
    if (value->isList()) {
      int64_t position = 0;
      for (const c10::IValue& item : value->toListRef()) visit_one(item, position++);
    } else {
      visit_one(*value, -1);
    }
    ++value;
  }
}

}  // namespace blit::ops
