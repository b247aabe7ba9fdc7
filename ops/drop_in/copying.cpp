#include "ops/drop_in/copying.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "csrc/core/overlap.h"

#ifdef BLIT_WITH_CUDA
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#endif

namespace blit::drop_in {

using at::Tensor;
using ops::Call;

std::optional<Reason> obstacle_to_copy(const Tensor& dst, const Tensor& src) {
  if (dst.is_cuda() && src.is_cuda() && dst.get_device() != src.get_device())
    return Reason::Devices;
  if (!copies_alike(dst.scalar_type(), src.scalar_type())) return Reason::Dtype;
  if (!ops::broadcasts(src.sym_sizes(), dst.sym_sizes())) return Reason::Arguments;
  return std::nullopt;
}

bool may_cast_on_cpu(const Tensor& dst, const Tensor& src) {
  return dst.scalar_type() != src.scalar_type() && (dst.is_cpu() || src.is_cpu());
}

Pair pair_of(const Tensor& dst, const Tensor& src) {
  return {ops::layout_to_write("copy_", {"dst", dst}),
          ops::layout_to_read("copy_", {"src", src}, dst.sizes()), dst.numel()};
}

bool may_overlap(const Pair& pair) {
  return self_overlap(pair.dst) != Overlap::No || overlap(pair.dst, pair.src) != Overlap::No;
}

bool orders_alike(Site dst, Site src, bool non_blocking, bool is_one_dma) {
  if (dst.on_host() == src.on_host()) return true;
  const Memory memory = (dst.on_host() ? dst : src).memory;
  return memory == Memory::Pageable || (memory == Memory::Pinned && (!non_blocking || is_one_dma));
}

bool uploads_pageable(Site dst, Site src) {
  return !dst.on_host() && src.memory == Memory::Pageable;
}

// PyTorch has a loop of its own, on one thread, for the transpose of a matrix.
static bool copy_uses_openmp(const Tensor& dst, const Tensor& src) {
  const bool is_transpose = src.dim() == 2 && src.stride(0) == 1 && src.stride(1) == src.size(0) &&
                            dst.is_contiguous() && dst.dtype() == src.dtype();
  return dst.is_cpu() && src.is_cpu() && loop_uses_openmp(dst.numel()) && !is_transpose;
}

Outcome with_call(const Tensor& dst, const Tensor& src, c10::function_ref<Outcome(Call&)> serve) {
  Outcome outcome = Reason::Ordering;
#ifdef BLIT_WITH_CUDA
  if (dst.is_cuda() != src.is_cuda()) {
    if (c10::cuda::warning_state().get_sync_debug_mode() != c10::cuda::SyncDebugMode::L_DISABLED)
      return outcome;
    const c10::DeviceIndex gpu = (dst.is_cuda() ? dst : src).get_device();
    const c10::cuda::CUDAGuard guard(gpu);
    // Our pinned scratch and events must not invalidate a capture on another stream.
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    Call::stand_in("copy_", {}, [&](Call& call) {
      if (!call.runtime().capturing(gpu)) outcome = serve(call);
    });
    return outcome;
  }
#endif
  Call::stand_in("copy_", {copy_uses_openmp(dst, src)}, [&](Call& call) { outcome = serve(call); });
  return outcome;
}

bool wait_may_lose(const Tensor& dst, int64_t bytes) {
  constexpr int64_t kMostQueuedBytes = 4 << 20;  // An H100's driver queues 2 MiB, and waits for 4.
  return bytes <= kMostQueuedBytes && !serves_without_gain() &&
         !c10::impl::getDeviceGuardImpl(at::kCUDA)->getStream(dst.device()).query();
}

}  // namespace blit::drop_in
