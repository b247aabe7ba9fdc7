// cat, and so stack and its kin.
#include <ATen/core/Tensor.h>
#include <ATen/ops/cat_ops.h>

#include "ops/drop_in/rearranging.h"
#include "ops/drop_in/served.h"

namespace blit::drop_in {
namespace {

using at::Tensor;

Gain cat_gain(const Tensor& first, int64_t longest_row) {
  const bool short_rows = longest_row * first.element_size() <= kShortRowBytes;
  return rearranging_gain(first, short_rows ? Gain::Always : Gain::InNewMemory);
}

bool differs_only_along(int64_t axis, at::IntArrayRef sizes, at::IntArrayRef other) {
  return sizes.size() == other.size() && sizes.slice(0, axis) == other.slice(0, axis) &&
         sizes.slice(axis + 1) == other.slice(axis + 1);
}

// cat skips it, whatever the others' shape. Caches of keys and values start as one.
bool is_placeholder(const Tensor& tensor) { return tensor.dim() == 1 && tensor.size(0) == 0; }

// As in a rotary embedding.
bool repeats_one_view(const at::ITensorListRef& tensors) {
  const Tensor& first = tensors.front();
  return first.is_cuda() && std::all_of(tensors.begin(), tensors.end(), [&](const Tensor& tensor) {
           return tensor.const_data_ptr() == first.const_data_ptr() &&
                  tensor.sizes() == first.sizes() && tensor.strides() == first.strides();
         });
}

// That is one broadcast, which reads the view once and writes whole rows.
void add_repeated(Parts& parts, View dst, View src, int64_t axis) {
  const int64_t times = dst.sizes[axis] / src.sizes[axis];
  src.sizes.insert(src.sizes.begin() + axis, times);
  src.strides.insert(src.strides.begin() + axis, 0);
  dst.sizes = src.sizes;
  dst.strides.insert(dst.strides.begin() + axis, dst.strides[axis] * src.sizes[axis + 1]);
  add_part(parts, dst, src);
}

Outcome serve_cat(const at::ITensorListRef& tensors, int64_t dim) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) {
    if (!is_ordinary(tensor)) return Reason::UnusualTensor;
    if (__builtin_add_overflow(count, tensor.numel(), &count)) return Reason::Arguments;
  }
  if (count == 0) return Reason::Small;
  const Tensor& first = *std::find_if_not(tensors.begin(), tensors.end(), is_placeholder);
  if (is_small(count, first.is_cpu(), std::ssize(tensors))) return Reason::Small;
  if (!every_kernel_takes(first.scalar_type())) return Reason::Dtype;
  const std::optional<int64_t> axis = wrapped_axis(dim, first.dim());
  if (!axis || first.dim() > kMaxAxes) return Reason::Arguments;

  at::DimVector sizes(first.sizes());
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
  return build(cat_gain(first, row), how, bytes, allocate, [&](Parts& parts, const View& whole) {
    if (repeats_one_view(tensors)) return add_repeated(parts, whole, View(first), *axis);
    int64_t start = 0;
    for (const Tensor& tensor : tensors) {
      const int64_t size = is_placeholder(tensor) ? 0 : tensor.size(*axis);
      if (size > 0) add_part(parts, whole.slice(*axis, start, size), View(tensor));
      start += size;
    }
  });
}

const Served<at::_ops::cat, serve_cat> kCat;

}  // namespace
}  // namespace blit::drop_in
