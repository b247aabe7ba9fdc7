// roll.
#include <ATen/core/Tensor.h>
#include <ATen/ops/roll_ops.h>

#include "ops/drop_in/rearranging.h"
#include "ops/drop_in/served.h"

namespace blit::drop_in {
namespace {

using at::Tensor;

// PyTorch makes a pass for each axis, and on the CPU two copies of short rows in each.
Gain roll_gain(const Tensor& src, int64_t shifted_axes, int64_t row) {
  constexpr int64_t kLongRow = 1024;
  return rearranging_gain(src,
                          shifted_axes > 1 || row <= kLongRow ? Gain::Always : Gain::InNewMemory);
}

// Each axis that is shifted cuts every part in two.
void add_rolled(Parts& parts, const View& dst, const View& src, at::IntArrayRef shifts,
                int64_t axis = 0) {
  if (axis == std::ssize(shifts)) return add_part(parts, dst, src);
  const int64_t shift = shifts[axis];
  if (shift == 0) return add_rolled(parts, dst, src, shifts, axis + 1);
  const int64_t rest = src.sizes[axis] - shift;
  add_rolled(parts, dst.slice(axis, 0, shift), src.slice(axis, rest, shift), shifts, axis + 1);
  add_rolled(parts, dst.slice(axis, shift, rest), src.slice(axis, 0, rest), shifts, axis + 1);
}

int64_t add_modulo(int64_t sum, int64_t shift, int64_t size) {
  return (sum + shift % size + size) % size;
}

// On the CPU, PyTorch rolls with cat, whose result is channels-last if both slices look so.
bool roll_is_contiguous(const Tensor& src) {
  return src.is_cuda() || (src.dim() != 4 && src.dim() != 5) || src.stride(1) > src.stride(-1);
}

// PyTorch's has a loop for each of two slices.
ops::StandIn as_roll(const Tensor& src) { return {loop_uses_openmp(src.numel() / 2)}; }

Outcome roll_flattened(const Tensor& src, int64_t shift) {
  if (!src.is_contiguous()) return Reason::NoGain;
  const auto allocate = [&] { return new_result(src, src.sizes()); };
  const Gain gain = roll_gain(src, 1, src.numel());
  return build(gain, as_roll(src), bytes_of(src), allocate, [&](Parts& parts, View to) {
    View from(src);
    to.sizes = from.sizes = {src.numel()};
    to.strides = from.strides = {1};
    add_rolled(parts, to, from, add_modulo(0, shift, src.numel()));
  });
}

Outcome serve_roll(const Tensor& src, c10::SymIntArrayRef shifts, at::IntArrayRef dims) {
  constexpr int64_t kMaxShiftedAxes = 4;  // Sixteen parts.
  if (const std::optional<Reason> reason = obstacle_to_rearranging(src)) return *reason;
  const std::optional<at::IntArrayRef> steps = c10::asIntArrayRefSlowOpt(shifts);
  if (!steps || steps->empty()) return Reason::Arguments;
  if (dims.empty() && steps->size() == 1) return roll_flattened(src, steps->front());
  if (dims.size() != steps->size() || std::ssize(dims) > kMaxShiftedAxes) return Reason::Arguments;
  at::DimVector by_axis(src.dim(), 0);
  int64_t innermost = 0;
  for (size_t i = 0; i < dims.size(); ++i) {
    const std::optional<int64_t> axis = wrapped_axis(dims[i], src.dim());
    if (!axis) return Reason::Arguments;
    by_axis[*axis] = add_modulo(by_axis[*axis], (*steps)[i], src.size(*axis));
    innermost = std::max(innermost, *axis);
  }
  if (!roll_is_contiguous(src)) return Reason::Arguments;
  const int64_t row = row_along(innermost, src.sizes(), at::MemoryFormat::Contiguous);
  const auto allocate = [&] { return new_result(src, src.sizes()); };
  return build(
      roll_gain(src, std::ssize(dims), row), as_roll(src), bytes_of(src), allocate,
      [&](Parts& parts, const View& whole) { add_rolled(parts, whole, View(src), by_axis); });
}

const Served<at::_ops::roll, serve_roll> kRoll({"aten::cat"});

}  // namespace
}  // namespace blit::drop_in
