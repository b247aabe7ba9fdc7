#include "ops/drop_in/gain.h"

#include <ATen/Parallel.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "csrc/cpu/level.h"
#include "csrc/cpu/tuning.h"
#include "csrc/exec/dma.h"
#include "csrc/host/first_touch.h"
#include "csrc/host/huge_pages.h"
#include "csrc/host/transfer_threads.h"
#include "ops/drop_in/likeness.h"
#include "ops/runtime/settings.h"

namespace blit::drop_in {
namespace {

// Elements. Less on a GPU takes the time of its launch, whoever launches it.
constexpr int64_t kMinCpuCount = 1 << 14;
constexpr int64_t kMinGpuCount = 1 << 17;
constexpr int64_t kPartsPerCount = 4;
// Each part of a cat takes us longer on the host, which only as long a time on the GPU hides.
constexpr int64_t kMinCountOfManyGpuParts = 1 << 20;

constexpr int64_t kShortRowBytes = 32;       // PyTorch's CPU loops pay a call for each row.
constexpr int64_t kMinStreamingThreads = 8;  // Fewer do not wait for the memory's bandwidth.

constexpr int64_t kMinPageableBytes = 1 << 20;
// PyTorch casts and gathers less in its cache, and then makes a flat copy, which we do serve.
constexpr int64_t kMinUnflatLinkBytes = 32 << 20;
constexpr int kMinTransferThreads = 3;  // The driver's own staging beats fewer.

thread_local int copies_on_openmp = 0;

bool serves_without_gain() { return ops::settings().serve_without_gain != 0; }

// The portable loops have not been timed against PyTorch's.
bool has_cpu_vectors() { return cpu::level().loops != &cpu::kPortableLoops; }

bool has_transfer_threads() { return TransferThreads::shared().count() >= kMinTransferThreads; }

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
  if (row.size * std::max(dst_width, src_width) <= kShortRowBytes) return true;
  if (row.src_stride == 0) return false;
  if (row.src_stride != src_width) {
    const auto is_dense = [&](const JointAxis& axis) { return axis.src_stride == src_width; };
    const bool is_shuffled = src_width <= 2 && row.src_stride <= 4 * src_width;
    return std::ranges::any_of(axes, is_dense) || (is_shuffled && pair.conversion().moves_bits());
  }
  constexpr int64_t kLongRow = 1024;
  if (row.size < kLongRow && row.size % cpu::kBlock != 0) return false;
  return is_slow_cpu_cast(pair.dst.element.dtype, pair.src.element.dtype) ||
         (pair.count * (dst_width + src_width) > cpu::tuning().streaming_work_bytes &&
          at::get_num_threads() >= kMinStreamingThreads);
}

// PyTorch is at the limit for dense copies, and for the dense casts that narrow.
bool gpu_copy_gains(const Pair& pair) {
  const Pair ordered = in_memory_order(pair, End::Dst).pair;
  if (!ordered.dst.is_contiguous() || !ordered.src.is_contiguous()) return true;
  return !pair.conversion().moves_bits() && pair.dst.element.width() >= pair.src.element.width();
}

bool link_copy_gains(const Transfer& transfer) {
  const Pair pair = in_memory_order(transfer.pair, End::Dst).pair;
  const int64_t bytes = pair.count * std::max(pair.dst.element.width(), pair.src.element.width());
  const bool pinned = transfer.host().memory == Memory::Pinned;
  if (!pinned && (!has_transfer_threads() || copies_on_openmp > 0)) return false;
  return is_flat(pair) ? !pinned && bytes >= kMinPageableBytes : bytes >= kMinUnflatLinkBytes;
}

bool packs_on_host(const at::Tensor& dst, const at::Tensor& src, bool non_blocking) {
  const at::Tensor& host = dst.is_cuda() ? src : dst;
  if (!host.is_non_overlapping_and_dense()) return true;
  if (dst.dtype() != src.dtype() && !non_blocking) return true;
  return dst.is_cuda() && dst.is_contiguous() != src.is_contiguous();
}

// Whether PyTorch has its one kernel for the list, and not a launch for each entry.
bool is_uniform(at::TensorList dsts, at::TensorList srcs) {
  for (size_t i = 0; i < dsts.size(); ++i) {
    if (dsts[i].dtype() != dsts[0].dtype() || srcs[i].dtype() != srcs[0].dtype() ||
        dsts[i].strides() != srcs[i].strides() || !dsts[i].is_non_overlapping_and_dense())
      return false;
  }
  return true;
}

Gain rearranging_gain(const at::Tensor& src, Gain on_cpu) {
  if (src.is_cuda() || serves_without_gain()) return Gain::Always;
  return has_cpu_vectors() ? on_cpu : Gain::Never;
}

}  // namespace

bool is_small(int64_t elements, bool on_cpu, int64_t parts) {
  if (serves_without_gain()) return elements == 0;
  if (!on_cpu && parts > kPartsPerCount) return elements / parts < kMinCountOfManyGpuParts;
  return elements < (on_cpu ? kMinCpuCount : kMinGpuCount) * ceil_div(parts, kPartsPerCount);
}

bool is_small_for_the_link(const at::Tensor& dst, const at::Tensor& src) {
  return dst.numel() * std::max(dst.element_size(), src.element_size()) < kMinPageableBytes &&
         !serves_without_gain();
}

bool is_short_list(int64_t entries) {
  constexpr int64_t kMinEntries = 16;
  return entries < kMinEntries && !serves_without_gain();
}

bool is_a_memcpy(const at::Tensor& dst, const at::Tensor& src) {
  return dst.dtype() == src.dtype() && dst.device() == src.device() && dst.numel() == src.numel() &&
         dst.is_contiguous() && src.is_contiguous() && !serves_without_gain() &&
         (dst.is_cuda() || static_cast<int64_t>(dst.nbytes()) < kMinHugePageSpanBytes);
}

DeclinedCopy::DeclinedCopy(const at::Tensor& dst, const at::Tensor& src, bool non_blocking)
    : uses_openmp_(dst.is_cuda() != src.is_cuda() && is_ordinary(dst) && is_ordinary(src) &&
                   at::get_num_threads() > 1 && packs_on_host(dst, src, non_blocking)) {
  if (uses_openmp_) ++copies_on_openmp;
}

DeclinedCopy::~DeclinedCopy() {
  if (uses_openmp_) --copies_on_openmp;
}

bool copy_gains(const Transfer& transfer) {
  if (serves_without_gain()) return true;
  if (transfer.crosses_host_link()) return link_copy_gains(transfer);
  return transfer.dst.on_host() ? cpu_copy_gains(transfer.pair) : gpu_copy_gains(transfer.pair);
}

// Where a list is declined, PyTorch's loop calls copy_, which we may serve.
bool list_gains(at::TensorList dsts, at::TensorList srcs) {
  constexpr size_t kMinUniformEntries = 128;
  constexpr int64_t kMaxCpuEntry = 1 << 12;  // Elements, on average.
  constexpr int64_t kMaxLinkEntry = 1 << 18;
  if (serves_without_gain()) return true;
  if (dsts[0].is_cuda() && srcs[0].is_cuda())
    return dsts.size() >= kMinUniformEntries || !is_uniform(dsts, srcs);
  int64_t mean = 0;
  for (const at::Tensor& dst : dsts) mean += dst.numel() / std::ssize(dsts);
  if (dsts[0].is_cpu() && srcs[0].is_cpu()) return mean <= kMaxCpuEntry;
  return mean <= kMaxLinkEntry && has_transfer_threads();
}

bool wait_may_lose(const at::Tensor& dst, int64_t bytes) {
  constexpr int64_t kMostQueuedBytes = 8 << 20;
  return bytes <= kMostQueuedBytes && !serves_without_gain() &&
         !c10::impl::getDeviceGuardImpl(at::kCUDA)->getStream(dst.device()).query();
}

Gain cat_gain(const at::Tensor& first, int64_t longest_row) {
  const bool short_rows = longest_row * first.element_size() <= kShortRowBytes;
  return rearranging_gain(first, short_rows ? Gain::Always : Gain::InNewMemory);
}

// PyTorch makes a pass for each axis, and on the CPU two copies of short rows in each.
Gain roll_gain(const at::Tensor& src, int64_t shifted_axes, int64_t row) {
  constexpr int64_t kLongRow = 1024;
  return rearranging_gain(src,
                          shifted_axes > 1 || row <= kLongRow ? Gain::Always : Gain::InNewMemory);
}

// On the CPU, PyTorch reverses rows with vectors, but for those of 16-bit floats.
Gain flip_gain(const at::Tensor& src, const Layout& flipped) {
  constexpr int64_t kLongRow = 128;
  const int64_t width = src.element_size();
  const auto row = std::ranges::find_if(flipped.axes, [&](const Axis& axis) {
    return std::abs(axis.stride) == width && axis.size >= kLongRow;
  });
  if (row == flipped.axes.end()) return rearranging_gain(src, Gain::Never);
  const bool is_slow = row->stride < 0 && width == 2 && src.is_floating_point();
  return rearranging_gain(src, is_slow ? Gain::Always : Gain::InNewMemory);
}

}  // namespace blit::drop_in
