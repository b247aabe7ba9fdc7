// copy_, and so to, clone, contiguous and the like.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/copy_ops.h>

#include "csrc/cpu/level.h"
#include "csrc/cpu/tuning.h"
#include "csrc/host/first_touch.h"
#include "csrc/host/huge_pages.h"
#include "ops/drop_in/copying.h"
#include "ops/drop_in/served.h"
#include "ops/runtime/settings.h"

namespace blit::drop_in {
namespace {

using at::Tensor;

constexpr int64_t kMinStreamingThreads = 8;  // Fewer do not wait for the memory's bandwidth.
constexpr int64_t kMinPageableBytes = 1 << 20;
// PyTorch casts and gathers less in its cache, and then makes a flat copy, which we do serve.
constexpr int64_t kMinUnflatLinkBytes = 32 << 20;

thread_local int copies_on_openmp = 0;

bool is_float8(DType dtype) { return dtype >= DType::Float8_e4m3fn && dtype < DType::Half; }

// Those that PyTorch does one element at a time, or by way of another dtype.
bool is_slow_cpu_cast(DType to, DType from) {
  if (to == from) return false;
  if (is_float8(to) || is_float8(from)) return true;
  if (to == DType::BFloat16)
    return from == DType::Half || from == DType::Float || width_of(from) == 1;
  return (to == DType::Half && from == DType::BFloat16) ||
         (to == DType::Float && from == DType::Bool);
}

bool cpu_copy_gains(const Pair& pair) {
  if (!has_cpu_vectors()) return false;
  const int64_t dst_width = pair.dst.element.width();
  const int64_t src_width = pair.src.element.width();
  const Span written = pair.dst.span();
  if (written.bytes() == pair.count * dst_width && may_have_huge_pages(written) &&
      is_new_memory(written))
    return true;

  JointAxes axes = common_axes(pair).value();
  sort_and_merge(axes, &JointAxis::dst_stride);
  const JointAxis row = axes[0];
  if (row.dst_stride != dst_width) return false;
  constexpr int64_t kMostChannels = 4;
  const bool gathers = row.src_stride > src_width;
  // PyTorch finds what is gathered again in the cache.
  if (gathers && std::ranges::count(axes, 0, &JointAxis::src_stride) > 0) return false;
  if (row.size * std::max(dst_width, src_width) <= kShortRowBytes &&
      (!gathers || row.size <= kMostChannels))
    return true;
  if (row.src_stride == 0) return false;
  if (gathers) {
    const auto is_dense = [&](const JointAxis& axis) { return axis.src_stride == src_width; };
    const bool is_shuffled = src_width <= 2 && row.src_stride <= 4 * src_width;
    return std::ranges::any_of(axes, is_dense) || (is_shuffled && pair.conversion().moves_bits());
  }
  constexpr int64_t kLongRow = 1024;
  if (row.size < kLongRow && row.size % cpu::kBundle != 0) return false;
  return is_slow_cpu_cast(pair.dst.element.dtype, pair.src.element.dtype) ||
         (pair.count * (dst_width + src_width) > cpu::tuning().streaming_work_bytes &&
          at::get_num_threads() >= kMinStreamingThreads);
}

// PyTorch 2.15 has a kernel for the transpose of a matrix, and 2.16 one for contiguous rows. We
// have timed neither, so such copies are left to them unless ours is near the limit.
bool newer_kernel_may_win(const Pair& pair) {
  constexpr int64_t kLongRowBytes = 512;
  constexpr int64_t kTiledAtOnce = 1 << 22;  // Elements. Fewer may go one by one at first.
  const int64_t release = ops::settings().rival_release;
  if (release < 215 || !pair.conversion().moves_bits()) return false;
  JointAxes axes = common_axes(pair).value();
  sort_and_merge(axes, &JointAxis::dst_stride);
  const int64_t width = pair.dst.element.width();
  const JointAxis row = axes[0];
  if (row.dst_stride != width) return false;
  int64_t ends = pair.dst.data | pair.src.data | row.size * width;
  for (int i = 1; i < axes.size(); ++i)
    ends |=
        axes[i].dst_stride | (axes[i].src_stride == width ? row.src_stride : axes[i].src_stride);
  const bool is_aligned = ends % kMaxWidth == 0;
  if (row.src_stride == width)
    return release >= 216 && !is_aligned && row.size * width < kLongRowBytes;
  const bool is_transpose = axes.size() == 2 && axes[1].src_stride == width && row.src_stride > 0;
  return is_transpose && (pair.count < kTiledAtOnce || (width == 1 && !is_aligned));
}

// PyTorch is at the limit for dense copies, and for the dense casts that narrow.
bool gpu_copy_gains(const Pair& pair) {
  const Pair ordered = in_memory_order(pair, End::Dst).pair;
  if (!ordered.dst.is_contiguous() || !ordered.src.is_contiguous())
    return !newer_kernel_may_win(pair);
  return !pair.conversion().moves_bits() && pair.dst.element.width() >= pair.src.element.width();
}

bool link_copy_gains(const Transfer& transfer) {
  const Pair pair = in_memory_order(transfer.pair, End::Dst).pair;
  const int64_t bytes = pair.count * std::max(pair.dst.element.width(), pair.src.element.width());
  const bool pinned = transfer.host().memory == Memory::Pinned;
  if (!pinned && (!has_transfer_threads() || copies_on_openmp > 0)) return false;
  return is_flat(pair) ? !pinned && !transfer.lacks_help && bytes >= kMinPageableBytes
                       : bytes >= kMinUnflatLinkBytes;
}

bool packs_on_host(const Tensor& dst, const Tensor& src, bool non_blocking) {
  const Tensor& host = dst.is_cuda() ? src : dst;
  if (!host.is_non_overlapping_and_dense()) return true;
  if (dst.dtype() != src.dtype() && !non_blocking) return true;
  return dst.is_cuda() && dst.is_contiguous() != src.is_contiguous();
}

bool copy_gains(const Transfer& transfer) {
  if (serves_without_gain()) return true;
  if (transfer.crosses_host_link()) return link_copy_gains(transfer);
  return transfer.dst.on_host() ? cpu_copy_gains(transfer.pair) : gpu_copy_gains(transfer.pair);
}

bool is_small_for_the_link(const Tensor& dst, const Tensor& src) {
  return dst.numel() * std::max(dst.element_size(), src.element_size()) < kMinPageableBytes &&
         !serves_without_gain();
}

bool is_a_memcpy(const Tensor& dst, const Tensor& src) {
  return dst.dtype() == src.dtype() && dst.device() == src.device() && dst.numel() == src.numel() &&
         dst.is_contiguous() && src.is_contiguous() && !serves_without_gain() &&
         (dst.is_cuda() || static_cast<int64_t>(dst.nbytes()) < kMinHugePageSpanBytes);
}

// To cast or gather the host's side of a transfer, PyTorch uses its OpenMP threads, which then spin
// on the cores that ours would need. So the flat copy that it goes on to make is left to it too.
class DeclinedCopy {
 public:
  DeclinedCopy(const Tensor& dst, const Tensor& src, bool non_blocking)
      : uses_openmp_(dst.is_cuda() != src.is_cuda() && is_ordinary(dst) && is_ordinary(src) &&
                     at::get_num_threads() > 1 && packs_on_host(dst, src, non_blocking)) {
    if (uses_openmp_) ++copies_on_openmp;
  }
  DeclinedCopy(const DeclinedCopy&) = delete;
  DeclinedCopy& operator=(const DeclinedCopy&) = delete;
  ~DeclinedCopy() {
    if (uses_openmp_) --copies_on_openmp;
  }

 private:
  bool uses_openmp_;
};

Outcome serve_copy(const Tensor& dst, const Tensor& src, bool non_blocking) {
  if (!is_ordinary(dst) || !is_ordinary(src)) return Reason::UnusualTensor;
  if (is_small(dst.numel(), dst.is_cpu() && src.is_cpu())) return Reason::Small;
  if (dst.is_cuda() != src.is_cuda() && is_small_for_the_link(dst, src)) return Reason::Small;
  if (is_a_memcpy(dst, src)) return Reason::NoGain;
  if (const std::optional<Reason> reason = obstacle_to_copy(dst, src)) return *reason;
  if (may_cast_on_cpu(dst, src) && !keeps_subnormals()) return Reason::Dtype;
  const Pair pair = pair_of(dst, src);
  if (may_overlap(pair)) return Reason::Overlap;
  return with_call(dst, src, [&](ops::Call& call) -> Outcome {
    Transfer transfer = call.transfer(dst, src, pair, non_blocking);
    if (!orders_alike(transfer.dst, transfer.src, non_blocking, is_flat(pair)))
      return Reason::Ordering;
    if (!copy_gains(transfer)) return Reason::NoGain;
    if (non_blocking && uploads_pageable(transfer.dst, transfer.src)) {
      if (wait_may_lose(dst, static_cast<int64_t>(dst.nbytes()))) return Reason::NoGain;
      transfer.non_blocking = false;
    }
    // PyTorch would cast and gather on the host, and not wait for room on the GPU.
    transfer.converts_on_host = transfer.crosses_host_link() && !is_flat(pair) &&
                                (dst.is_cuda() ? dst : src).is_non_overlapping_and_dense() &&
                                !call.runtime().can_spare_a_kernel(transfer.gpu());
    run_transfer(call.executor(), transfer);
    return {choose_route(transfer, PeerAccess::None, call.executor().limits()),
            static_cast<int64_t>(dst.nbytes())};
  });
}

const Served<at::_ops::copy_, serve_copy, DeclinedCopy> kCopy;

}  // namespace
}  // namespace blit::drop_in
