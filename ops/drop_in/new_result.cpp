#include "ops/drop_in/new_result.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>

#ifdef BLIT_WITH_CUDA
#include <ATen/cuda/EmptyTensor.h>
#endif

#include "ops/drop_in/outcome.h"

namespace blit::drop_in {

at::Tensor new_result(const at::Tensor& like, at::IntArrayRef sizes, at::MemoryFormat format) {
#ifdef BLIT_WITH_CUDA
  try {
    if (like.is_cuda())
      return at::detail::empty_cuda(sizes, like.scalar_type(), like.device(), format);
  } catch (const c10::OutOfMemoryError&) {
    throw NoResult{std::current_exception()};
  }
#endif
  return at::detail::empty_cpu(sizes, like.scalar_type(), /*pin_memory=*/false, format);
}

at::Tensor new_result_like(const at::Tensor& like) {
  at::Tensor result = new_result(like, like.sizes());
  c10::TensorImpl& impl = *result.unsafeGetTensorImpl();
  if (like.is_non_overlapping_and_dense()) {
    impl.set_sizes_and_strides(like.sizes(), like.strides());
  } else {
    impl.set_sizes_and_strides(like.sizes(), at::infer_dense_strides(like.sizes(), like.strides()));
  }
  return result;
}

}  // namespace blit::drop_in
