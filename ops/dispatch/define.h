// Which kernels serve an operator.
#pragma once

#include <torch/library.h>

#include "ops/dispatch/kernels.h"

namespace blit::ops {

template <auto* Body>
void define(torch::Library& library, const std::string& schema) {
  using c10::DispatchKey;
  using torch::CppFunction;
  library.def(schema.c_str());
  const std::string name = schema.substr(0, schema.find('('));
  const auto serve = [&](DispatchKey key, CppFunction kernel) {
    library.impl(name.c_str(), torch::dispatch(key, std::move(kernel)));
  };
  // One body serves every backend: it gives the unsupported ones a clear error, and an empty list
  // has no backend at all.
  for (const DispatchKey key : {DispatchKey::CompositeExplicitAutograd,
                                DispatchKey::NestedTensorCPU, DispatchKey::NestedTensorCUDA}) {
    serve(key, CppFunction(TORCH_FN(*Body)));
  }
  serve(DispatchKey::Autograd, CppFunction::makeFromBoxedFunction<autograd_kernel>());
  serve(DispatchKey::ADInplaceOrView, CppFunction::makeFromBoxedFunction<version_kernel>());
  // The planner handles these two bits. The stock fallbacks copy, and abort on two written tensors.
  serve(DispatchKey::Conjugate, CppFunction::makeFallthrough());
  serve(DispatchKey::Negative, CppFunction::makeFallthrough());
}

}  // namespace blit::ops
