// Argument checks. Those on shapes take symbolic sizes, so they serve meta and fake tensors too.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <ostream>

#include "csrc/core/layout.h"

#define BLIT_CHECK(op, condition, ...) TORCH_CHECK(condition, "blit.", op, ": ", __VA_ARGS__)
#define BLIT_SYM_CHECK(op, condition, ...) \
  BLIT_CHECK(op, (condition).expect_true(__FILE__, __LINE__), __VA_ARGS__)

namespace blit::ops {

using at::Scalar;
using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Op = const char*;  // The operator's name, for messages.

// A tensor and what the user calls it. It prints as `dst`, or `dsts[3]`.
struct Argument {
  const char* name;
  const at::Tensor& tensor;
  int64_t position = -1;

  const at::Tensor* operator->() const { return &tensor; }
};
struct ListArgument {
  const char* name;
  at::TensorList tensors;

  int64_t size() const { return std::ssize(tensors); }
  Argument operator[](int64_t position) const { return {name, tensors[position], position}; }
};

inline bool has_work(const Argument& dst) { return !dst->is_meta() && dst->numel() > 0; }

std::ostream& operator<<(std::ostream& out, const Argument& argument);

std::string shape_text(c10::SymIntArrayRef shape);  // 3 x 5
inline std::string shape_text(const at::Tensor& tensor) { return shape_text(tensor.sym_sizes()); }
std::string dtype_text(at::ScalarType dtype);  // float32

// A strided tensor of a dtype and on a device that this build can work with.
void check_tensor(Op op, const Argument& argument);
void check_result_device(Op op, at::Device device);

// check_tensor() on both, and that `src` has data if `dst` has, and can be cast to it.
void check_copy(Op op, const Argument& dst, const Argument& src);
void check_cast(Op op, at::ScalarType to, at::ScalarType from);
bool broadcasts(c10::SymIntArrayRef from, c10::SymIntArrayRef to);
void check_broadcast(Op op, const Argument& dst, const Argument& src, const char* advice = "");
void check_swap(Op op, const Argument& a, const Argument& b);
void check_readable(Op op, const Argument& dst, const Argument& src);
void check_not_packed(Op op, const Argument& argument);
void check_single(Op op, const Argument& operand);

void check_same_length(Op op, const ListArgument& a, const ListArgument& b);

// These go by address, so they need real tensors.
void check_distinct_elements(Op op, const Argument& argument, const Layout& layout);
// False for a view and itself, which need no swap.
bool check_swappable(Op op, const Argument& a, const Layout& a_layout, const Argument& b,
                     const Layout& b_layout);

}  // namespace blit::ops
