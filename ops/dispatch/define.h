// Which kernels serve an operator.
#pragma once

#include <torch/library.h>

namespace blit::ops {

// Declares the operator, and registers every kernel but its body. Returns its full name.
std::string declare(torch::Library& library, const std::string& schema);

template <auto* Body>
void define(torch::Library& library, const std::string& schema) {
  using c10::DispatchKey;
  const std::string name = declare(library, schema);
  // One body serves every backend: it gives the unsupported ones a clear error, and an empty list
  // has no backend at all.
  for (const DispatchKey key : {DispatchKey::CompositeExplicitAutograd,
                                DispatchKey::NestedTensorCPU, DispatchKey::NestedTensorCUDA}) {
    library.impl(name.c_str(), torch::dispatch(key, TORCH_FN(*Body)));
  }
}

}  // namespace blit::ops
