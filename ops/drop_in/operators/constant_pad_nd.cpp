// constant_pad_nd, and so F.pad with a constant. PyTorch fills the whole result, and then copies.
#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/constant_pad_nd_ops.h>

#include <numeric>

#include "csrc/host/huge_pages.h"
#include "csrc/lists/pad.h"
#include "ops/drop_in/rearranging.h"
#include "ops/drop_in/served.h"

namespace blit::drop_in {
namespace {

using at::Tensor;

// By PyTorch's own rule. Where that throws, so will its kernel.
Bits128 border_bits(const at::Scalar& value, at::ScalarType dtype) {
  Bits128 bits{0, 0};
  AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND3(at::kBool, at::kHalf, at::kBFloat16, dtype, "pad",
                                         [&] { bits = padded_bits(value.to<scalar_t>()); });
  return bits;
}

at::DimVector innermost_first(int64_t rank, at::MemoryFormat format) {
  at::DimVector order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  if (format != at::MemoryFormat::Contiguous)
    std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

Outcome serve_pad(const Tensor& src, c10::SymIntArrayRef pad, const at::Scalar& value) {
  if (const std::optional<Reason> reason = obstacle_to_rearranging(src)) return *reason;
  // Only a result in huge pages gains there, and the checks below would show beside a small one.
  if (src.is_cpu() && 2 * bytes_of(src) < kMinHugePageSpanBytes && !serves_without_gain())
    return Reason::NoGain;
  const std::optional<at::IntArrayRef> widths = c10::asIntArrayRefSlowOpt(pad);
  const auto is_vast = [](int64_t n) { return n < -Padding::kMaxCount || n > Padding::kMaxCount; };
  if (!widths || widths->size() % 2 != 0 || std::ssize(*widths) > 2 * src.dim() ||
      std::ranges::any_of(*widths, is_vast))
    return Reason::Arguments;
  // With no border, PyTorch makes a clone.
  if (std::ranges::none_of(*widths, [](int64_t n) { return n > 0; })) return Reason::NoGain;

  View kept(src);
  at::DimVector sizes(src.sizes());
  at::DimVector before(src.dim(), 0);
  for (int64_t i = 0; 2 * i < std::ssize(*widths); ++i) {
    const int64_t axis = src.dim() - 1 - i;
    const int64_t first = (*widths)[2 * i];
    const int64_t last = (*widths)[2 * i + 1];
    const int64_t steps = sizes[axis] + std::min<int64_t>(first, 0) + std::min<int64_t>(last, 0);
    if (steps <= 0) return Reason::Arguments;
    kept = kept.slice(axis, std::max<int64_t>(-first, 0), steps);
    before[axis] = std::max<int64_t>(first, 0);
    sizes[axis] += first + last;
  }
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (__builtin_mul_overflow(count, size, &count) || is_vast(count)) return Reason::Arguments;
  }

  const int width = kept.element.width();
  const at::MemoryFormat format = src.suggest_memory_format();
  Padding padding{0, kept.data, width, border_bits(value, src.scalar_type()), {}};
  for (const int64_t axis : innermost_first(src.dim(), format)) {
    const int64_t stride = kept.sizes[axis] == 1 ? width : kept.strides[axis] * width;
    if (!padding.add_outer_axis({sizes[axis], before[axis], kept.sizes[axis], stride}))
      return Reason::Arguments;
  }
  // Other sources gain more from the tiles of the copy_ that PyTorch goes on to make.
  const Padding::Axis row = padding.axes[0];
  if (row.src_stride != width || row.size * width < kMaxWidth || kept.data % width != 0)
    return Reason::NoGain;
  constexpr int64_t kLeastRowBytes = 3 * kMaxWidth;  // Shorter rows are all seams.
  if (row.size * width < kLeastRowBytes && !serves_without_gain()) return Reason::NoGain;

  const auto allocate = [&] { return new_result(src, sizes, format); };
  return build(rearranging_gain(src, Gain::InNewMemory), {loop_uses_openmp(count)}, count * width,
               allocate, [&](Executor& executor, Queue queue, const View& whole) {
                 padding.dst = whole.data;
                 blit::pad(executor, queue, padding);
               });
}

const Served<at::_ops::constant_pad_nd, serve_pad> kConstantPad({"aten::fill_.Scalar"});

}  // namespace
}  // namespace blit::drop_in
