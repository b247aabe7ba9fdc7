// cat, roll and flip: each makes a new tensor, with PyTorch's strides, out of parts.
#include <bitset>

#include "csrc/host/first_touch.h"
#include "csrc/host/huge_pages.h"
#include "csrc/lists/parts.h"
#include "ops/drop_in/gain.h"
#include "ops/drop_in/likeness.h"
#include "ops/drop_in/new_result.h"
#include "ops/drop_in/serve.h"
#include "ops/runtime/call.h"

namespace blit::drop_in {
namespace {

using at::DimVector;
using at::Tensor;

constexpr int64_t kMaxAxes = 16;  // PyTorch's kernels refuse many more, or change their ways.

// A tensor's place in memory, with no Tensor to allocate for each of its slices.
struct View {
  Address data;
  Element element;
  DimVector sizes;
  DimVector strides;

  explicit View(const Tensor& tensor)
      : data(ops::layout_to_read("cat", {"tensor", tensor}).data),
        element(ops::element_of(tensor)),
        sizes(tensor.sizes()),
        strides(tensor.strides()) {}

  View slice(int64_t axis, int64_t start, int64_t size) const {
    View part = *this;
    part.data += start * strides[axis] * element.width();
    part.sizes[axis] = size;
    return part;
  }

  void reverse(int64_t axis) {
    if (sizes[axis] == 1) return;  // Its stride may be anything.
    data += (sizes[axis] - 1) * strides[axis] * element.width();
    strides[axis] = -strides[axis];
  }

  Layout layout() const {
    Layout layout{data, element, {}};
    for (size_t i = sizes.size(); i-- > 0;) {
      if (sizes[i] > 1) layout.add_outer_axis(sizes[i], strides[i] * element.width());
    }
    return layout;
  }
};

void add_part(Parts& parts, const View& dst, const View& src) {
  parts.add(Pair{dst.layout(), src.layout(), c10::multiply_integers(dst.sizes)});
}

// Only the allocation shows whether its memory is new, so a result may be made and dropped.
template <class Allocate, class AddParts>
Outcome build(Tensor& result, Gain gain, ops::StandIn how, int64_t bytes, const Allocate& allocate,
              const AddParts& add_parts) {
  if (gain == Gain::Never || (gain == Gain::InNewMemory && bytes < kMinHugePageSpanBytes))
    return Reason::NoGain;
  result = allocate();
  const View whole(result);
  const Span span{whole.data, whole.data + bytes};
  const bool has_huge_pages = result.is_cpu() && is_new_memory(span) && prefer_huge_pages(span);
  if (gain == Gain::InNewMemory && !has_huge_pages) return Reason::NoGain;
  ops::Call::stand_in("cat", how, [&](ops::Call& call) {
    Parts parts(call.executor(), {ops::device_number(result)});
    add_parts(parts, whole);
    parts.flush();
  });
  return {result.is_cpu() ? Route::Cpu : Route::Gpu, bytes};
}

int64_t bytes_of(const Tensor& tensor) { return tensor.numel() * tensor.element_size(); }

std::optional<Reason> obstacle_to_rearranging(const Tensor& src) {
  if (!is_ordinary(src)) return Reason::UnusualTensor;
  if (is_small(src.numel(), src.is_cpu())) return Reason::Small;
  if (!is_everyday(src.scalar_type())) return Reason::Dtype;
  if (src.dim() == 0 || src.dim() > kMaxAxes) return Reason::Arguments;
  return std::nullopt;
}

bool differs_only_along(int64_t axis, at::IntArrayRef sizes, at::IntArrayRef other) {
  return sizes.size() == other.size() && sizes.slice(0, axis) == other.slice(0, axis) &&
         sizes.slice(axis + 1) == other.slice(axis + 1);
}

// cat skips it, whatever the others' shape. Caches of keys and values start as one.
bool is_placeholder(const Tensor& tensor) { return tensor.dim() == 1 && tensor.size(0) == 0; }

// The elements of an axis of a new tensor, with all that lie inside it.
int64_t row_along(int64_t axis, at::IntArrayRef sizes, at::MemoryFormat format) {
  const int64_t row = c10::multiply_integers(sizes.slice(axis));
  if (format == at::MemoryFormat::Contiguous || axis == 0) return row;
  return axis == 1 ? sizes[1] : row * sizes[1];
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

Outcome roll_flattened(Tensor& result, const Tensor& src, int64_t shift) {
  if (!src.is_contiguous()) return Reason::NoGain;
  const auto allocate = [&] { return new_result(src, src.sizes()); };
  const Gain gain = roll_gain(src, 1, src.numel());
  return build(result, gain, as_roll(src), bytes_of(src), allocate, [&](Parts& parts, View to) {
    View from(src);
    to.sizes = from.sizes = {src.numel()};
    to.strides = from.strides = {1};
    add_rolled(parts, to, from, add_modulo(0, shift, src.numel()));
  });
}

}  // namespace

Outcome serve_cat(Tensor& result, const at::ITensorListRef& tensors, int64_t dim) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) {
    if (!is_ordinary(tensor)) return Reason::UnusualTensor;
    if (__builtin_add_overflow(count, tensor.numel(), &count)) return Reason::Arguments;
  }
  if (count == 0) return Reason::Small;
  const Tensor& first = *std::find_if_not(tensors.begin(), tensors.end(), is_placeholder);
  if (is_small(count, first.is_cpu(), std::ssize(tensors))) return Reason::Small;
  if (!is_everyday(first.scalar_type())) return Reason::Dtype;
  const std::optional<int64_t> axis = wrapped_axis(dim, first.dim());
  if (!axis || first.dim() > kMaxAxes) return Reason::Arguments;

  DimVector sizes(first.sizes());
  sizes[*axis] = 0;
  int64_t longest = 0;
  at::MemoryFormat format = first.suggest_memory_format();
  for (const Tensor& tensor : tensors) {
    if (tensor.device() != first.device()) return Reason::Devices;
    if (tensor.scalar_type() != first.scalar_type()) return Reason::Dtype;
    if (tensor.suggest_memory_format() != format) format = at::MemoryFormat::Contiguous;
    if (is_placeholder(tensor)) continue;
    if (!differs_only_along(*axis, first.sizes(), tensor.sizes())) return Reason::Arguments;
    sizes[*axis] += tensor.size(*axis);
    longest = std::max(longest, tensor.size(*axis));
  }
  const int64_t row = row_along(*axis, sizes, format) / sizes[*axis] * longest;
  const auto allocate = [&] { return new_result(first, sizes, format); };
  const int64_t bytes = count * first.element_size();
  const ops::StandIn how{
      loop_uses_openmp(count / sizes[*axis] * longest)};  // A loop for each part.
  return build(result, cat_gain(first, row), how, bytes, allocate,
               [&](Parts& parts, const View& whole) {
                 int64_t start = 0;
                 for (const Tensor& tensor : tensors) {
                   const int64_t size = is_placeholder(tensor) ? 0 : tensor.size(*axis);
                   if (size > 0) add_part(parts, whole.slice(*axis, start, size), View(tensor));
                   start += size;
                 }
               });
}

Outcome serve_roll(Tensor& result, const Tensor& src, c10::SymIntArrayRef shifts,
                   at::IntArrayRef dims) {
  constexpr int64_t kMaxShiftedAxes = 4;  // Sixteen parts.
  if (const std::optional<Reason> reason = obstacle_to_rearranging(src)) return *reason;
  const std::optional<at::IntArrayRef> steps = c10::asIntArrayRefSlowOpt(shifts);
  if (!steps || steps->empty()) return Reason::Arguments;
  if (dims.empty() && steps->size() == 1) return roll_flattened(result, src, steps->front());
  if (dims.size() != steps->size() || std::ssize(dims) > kMaxShiftedAxes) return Reason::Arguments;
  DimVector by_axis(src.dim(), 0);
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
      result, roll_gain(src, std::ssize(dims), row), as_roll(src), bytes_of(src), allocate,
      [&](Parts& parts, const View& whole) { add_rolled(parts, whole, View(src), by_axis); });
}

Outcome serve_flip(Tensor& result, const Tensor& src, at::IntArrayRef dims) {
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
  return build(result, flip_gain(src, from.layout()), {reverses && loop_uses_openmp(src.numel())},
               bytes_of(src), allocate,
               [&](Parts& parts, const View& whole) { add_part(parts, whole, from); });
}

}  // namespace blit::drop_in
