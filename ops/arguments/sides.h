// The checks that convert_ and quantize_ share, and the way from their Tensors to Sides.
#pragma once

#include "csrc/routes/side.h"
#include "ops/arguments/checks.h"

namespace blit::ops {

// check_tensor(), and that it has one of these dtypes.
void check_dtype(Op op, const Argument& argument, std::initializer_list<at::ScalarType> dtypes);
void check_scalable(Op op, const Argument& argument);  // As a side of convert_.

inline bool has_pairs(const Tensor& tensor) {
  return tensor.scalar_type() == at::kFloat4_e2m1fn_x2;
}
void check_pairs(Op op, const Argument& argument);

// The shape in values, of which a float4 element has two.
c10::SymDimVector value_shape(const Tensor& tensor);

// check_dtype(), with advice for the bytes that checkpoints hold scales as.
void check_scale_dtype(Op op, const Argument& scale, std::initializer_list<at::ScalarType> dtypes);
void check_global_scale(Op op, const Argument& global_scale);

std::optional<Argument> given(const char* name, const std::optional<Tensor>& tensor);

constexpr int64_t kWholeAxis = -1;
void check_block(Op op, at::IntArrayRef block, const Argument& blocked);

// A block's extent along an axis of a tensor of that rank.
inline int64_t extent_along(at::IntArrayRef block, int64_t rank, int64_t axis) {
  const int64_t index = axis - rank + std::ssize(block);
  return index < 0 ? 1 : block[index];
}

// The same in an axis of that size.
inline int64_t extent_within(int64_t size, at::IntArrayRef block, int64_t rank, int64_t axis) {
  const int64_t wanted = extent_along(block, rank, axis);
  return wanted == kWholeAxis ? size : std::min(wanted, size);
}

// The shape with one element for each block.
c10::SymDimVector block_counts(c10::SymIntArrayRef shape, at::IntArrayRef block);

// With an axis for each of `shape`'s that is longer than 1. Where the tensor has one element or no
// such axis, its stride is 0.
Side to_side(const Tensor& tensor, const Layout& layout, Site site, at::IntArrayRef shape);
Side operand_side(Op op, const Argument& operand, at::IntArrayRef shape = {});

}  // namespace blit::ops
