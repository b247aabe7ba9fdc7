// The result of a call that is served. at::empty would fill it in deterministic mode.
#pragma once

#include <ATen/core/Tensor.h>

namespace blit::drop_in {

// With the dtype and on the device of `like`.
at::Tensor new_result(const at::Tensor& like, at::IntArrayRef sizes,
                      at::MemoryFormat format = at::MemoryFormat::Contiguous);
at::Tensor new_result_like(const at::Tensor& like);  // With the strides of at::empty_like.

}  // namespace blit::drop_in
