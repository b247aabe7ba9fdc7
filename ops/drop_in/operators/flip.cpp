// flip.
#include <ATen/core/Tensor.h>
#include <ATen/ops/flip_ops.h>

#include <bitset>

#include "ops/drop_in/rearranging.h"
#include "ops/drop_in/served.h"

namespace blit::drop_in {
namespace {

using at::Tensor;

// On the CPU, PyTorch reverses rows with vectors, but for those of 16-bit floats.
Gain flip_gain(const Tensor& src, const Layout& flipped) {
  constexpr int64_t kLongRow = 128;
  const int64_t width = src.element_size();
  const auto row = std::ranges::find_if(flipped.axes, [&](const Axis& axis) {
    return std::abs(axis.stride) == width && axis.size >= kLongRow;
  });
  if (row == flipped.axes.end()) return rearranging_gain(src, Gain::Never);
  const bool is_slow = row->stride < 0 && width == 2 && src.is_floating_point();
  return rearranging_gain(src, is_slow ? Gain::Always : Gain::InNewMemory);
}

Outcome serve_flip(const Tensor& src, at::IntArrayRef dims) {
  if (const std::optional<Reason> reason = obstacle_to_rearranging(src)) return *reason;
  View from(src);
  std::bitset<kMaxAxes> flipped;
  for (const int64_t dim : dims) {
    const std::optional<int64_t> axis = wrapped_axis(dim, src.dim());
    if (!axis || flipped[*axis]) return Reason::Arguments;
    flipped.set(*axis);
    from.reverse(*axis);
  }
  const auto allocate = [&] { return new_result_like(src); };
  // With nothing to reverse, PyTorch makes a copy_, which may keep to one thread.
  const bool reverses = std::ranges::any_of(from.strides, [](int64_t step) { return step < 0; });
  return build(flip_gain(src, from.layout()), {reverses && loop_uses_openmp(src.numel())},
               bytes_of(src), allocate,
               [&](Parts& parts, const View& whole) { add_part(parts, whole, from); });
}

const Served<at::_ops::flip, serve_flip> kFlip;

}  // namespace
}  // namespace blit::drop_in
