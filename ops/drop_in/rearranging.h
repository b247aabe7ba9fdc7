// What the operators share that make a new tensor, with PyTorch's strides, out of parts of others.
#pragma once

#include <c10/util/FunctionRef.h>

#include "csrc/lists/parts.h"
#include "ops/drop_in/gain.h"
#include "ops/drop_in/likeness.h"
#include "ops/drop_in/new_result.h"
#include "ops/drop_in/outcome.h"
#include "ops/runtime/call.h"

namespace blit::drop_in {

constexpr int64_t kMaxAxes = 16;  // PyTorch's kernels refuse many more, or change their ways.

// The checks of an operator with one source.
std::optional<Reason> obstacle_to_rearranging(const at::Tensor& src);

// A CPU result that is large and untouched is several times as quick to write on huge pages.
enum class Gain : uint8_t { Never, InNewMemory, Always };

// On a GPU it is Always.
Gain rearranging_gain(const at::Tensor& src, Gain on_cpu);

// A tensor's place in memory, with no Tensor to allocate for each of its slices.
struct View {
  Address data;
  Element element;
  at::DimVector sizes;
  at::DimVector strides;

  explicit View(const at::Tensor& tensor)
      : data(ops::layout_to_read("view", {"tensor", tensor}).data),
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

// The two have one shape. A stride of the source may be negative or zero.
void add_part(Parts& parts, const View& dst, const View& src);

// Allocates the result of so many bytes, and has `write` fill it.
Outcome build(Gain gain, ops::StandIn how, int64_t bytes, c10::function_ref<at::Tensor()> allocate,
              c10::function_ref<void(Executor&, Queue, const View& result)> write);

// The same with the parts that `add_parts` gives.
Outcome build(Gain gain, ops::StandIn how, int64_t bytes, c10::function_ref<at::Tensor()> allocate,
              c10::function_ref<void(Parts&, const View& result)> add_parts);

inline int64_t bytes_of(const at::Tensor& tensor) { return tensor.numel() * tensor.element_size(); }

// The elements of an axis of a new tensor, with all that lie inside it.
int64_t row_along(int64_t axis, at::IntArrayRef sizes, at::MemoryFormat format);

}  // namespace blit::drop_in
