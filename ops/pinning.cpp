// The operators behind pin_, unpin_ and empty_pinned.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include "ops/runtime/pinned.h"

namespace blit::ops {
namespace {

bool pin(const at::Tensor& tensor, bool watch) { return pin_storage(tensor.storage(), watch); }

at::Tensor pinned_bytes(int64_t bytes) {
  c10::Storage storage(c10::Storage::use_byte_size_t(), bytes, allocate_exactly_pinned(bytes),
                       c10::GetAllocator(at::kCPU), /*resizable=*/true);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU),
      caffe2::TypeMeta::Make<uint8_t>());
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous({bytes});
  return tensor;
}

TORCH_LIBRARY_FRAGMENT(blit, m) {
  m.def("_pin(Tensor tensor, bool watch) -> bool", pin);
  m.def("_unpin(int address) -> ()", unpin_address);
  m.def("_pinned_bytes(int bytes) -> Tensor", pinned_bytes);
}

}  // namespace
}  // namespace blit::ops
