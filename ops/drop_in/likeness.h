// Whether we are sure to do what PyTorch does. These list what is known to be the same, so that
// whatever a later PyTorch adds is declined.
#pragma once

#include <ATen/TensorIterator.h>

#include "ops/arguments/plain_tensor.h"

namespace blit::drop_in {

// Strided, on a device of this build, and with no names, signs, wrapper or Python class that
// dispatches. Nothing else may be asked of a tensor before this.
inline bool is_ordinary(const at::Tensor& tensor) {
  using c10::DispatchKey;
  using c10::DispatchKeySet;
  constexpr DispatchKeySet kOnCpu({DispatchKey::CPU, DispatchKey::AutogradCPU,
                                   DispatchKey::AutocastCPU, DispatchKey::ADInplaceOrView});
  constexpr DispatchKeySet kOnGpu({DispatchKey::CUDA, DispatchKey::AutocastCUDA});
  constexpr DispatchKeySet kKnown = ops::kWithCuda ? kOnCpu | kOnGpu : kOnCpu;
  const DispatchKeySet keys = tensor.key_set();
  return (keys | kKnown) == kKnown && keys.has(DispatchKey::Dense);
}

// Every operator takes these on every device. For the others, some kernels raise.
bool every_kernel_takes(at::ScalarType dtype);

// Whether copy_ gives PyTorch's bits for every value, NaNs' apart, with no error or warning.
bool copies_alike(at::ScalarType to, at::ScalarType from);

// Whether this thread computes with subnormal numbers, unlike after set_flush_denormal(True).
bool keeps_subnormals();

// Whether PyTorch's CPU kernels are sure to enter OpenMP, for a loop over so many elements.
inline bool loop_uses_openmp(int64_t count) { return count > at::internal::GRAIN_SIZE; }

// An axis that may count from the end, if it is in range.
inline std::optional<int64_t> wrapped_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) return std::nullopt;
  return axis < 0 ? axis + rank : axis;
}

}  // namespace blit::drop_in
