// The result of a call that is served. at::empty would fill it in deterministic mode.
#pragma once

#include <ATen/core/Tensor.h>

#include <exception>

namespace blit::drop_in {

// There was no memory for it. PyTorch must not try again, or its observers would be told twice.
struct NoResult {
  std::exception_ptr error;
};

// With the dtype and on the device of `like`.
at::Tensor new_result(const at::Tensor& like, at::IntArrayRef sizes,
                      at::MemoryFormat format = at::MemoryFormat::Contiguous);
at::Tensor new_result_like(const at::Tensor& like);  // With the strides of at::empty_like.

}  // namespace blit::drop_in
