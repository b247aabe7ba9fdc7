#include "ops/arguments/checks.h"

#include "csrc/core/overlap.h"
#include "ops/arguments/layouts.h"

namespace blit::ops {

std::ostream& operator<<(std::ostream& out, const Argument& argument) {
  out << argument.name;
  return argument.position < 0 ? out : out << '[' << argument.position << ']';
}

std::string shape_text(c10::SymIntArrayRef shape) {
  if (shape.empty()) return "a scalar";
  return (shape.size() == 1 ? "a vector of " : "") + c10::Join(" x ", shape);
}

std::string dtype_text(at::ScalarType dtype) {
  if (const std::optional<DType> ours = dtype_of(dtype)) return name_of(*ours);
  std::string name = c10::toString(dtype);
  name[0] = static_cast<char>(std::tolower(name[0]));
  return name;
}

namespace {

template <class Name>
void check_device(Op op, const Name& name, at::Device device) {
  BLIT_CHECK(op, device.is_cpu() || device.is_cuda() || device.is_meta(), name, " is on ", device,
             ", but only the CPU and CUDA are supported");
#ifndef BLIT_WITH_CUDA
  BLIT_CHECK(op, !device.is_cuda(), name, " is on ", device,
             ", but torch-blit was built without CUDA. Put the CUDA Toolkit's nvcc on PATH and run "
             "`TORCH_BLIT_CUDA=1 pip install --no-build-isolation --force-reinstall --no-deps .`");
#endif
}

const char* advice_for_pairs(at::ScalarType type) {
  return type == at::ScalarType::Float4_e2m1fn_x2 ? ". To cast it, use blit.convert_" : "";
}

}  // namespace

void check_result_device(Op op, at::Device device) { check_device(op, "the result", device); }

void check_tensor(Op op, const Argument& argument) {
  BLIT_CHECK(op, argument->defined(), argument, " is undefined");
  BLIT_CHECK(op, !argument->is_nested(), argument,
             " is a nested tensor, not a strided one. Pass its parts, which unbind() gives");
  BLIT_CHECK(op, argument->layout() == at::kStrided, argument, " has layout ", argument->layout(),
             ", not strided. Call to_dense() on it first");
  BLIT_CHECK(op, !c10::isQIntType(argument->scalar_type()), argument,
             " is quantized. Pass its dequantize() or its int_repr()");
  check_device(op, argument, argument->device());
  if (!argument->is_neg() && !argument->is_conj()) return;
  const at::ScalarType type = argument->scalar_type();
  const std::optional<DType> dtype = dtype_of(type);
  BLIT_CHECK(op, dtype || has_complex32_signs(type), argument, " is a ",
             argument->is_neg() ? "negative" : "conjugate", " view, but ", dtype_text(type),
             " has no sign that torch-blit knows of");
  BLIT_CHECK(op, !argument->is_neg() || (dtype != DType::Bool && dtype != DType::Float8_e8m0fnu),
             argument, " is a negative view, but ", dtype_text(type), " has no sign");
}

void check_single(Op op, const Argument& operand) {
  BLIT_SYM_CHECK(op, operand->sym_numel().sym_eq(1), operand, " must have one element, but is ",
                 shape_text(operand.tensor));
}

void check_readable(Op op, const Argument& dst, const Argument& src) {
  BLIT_CHECK(op, dst->is_meta() || !src->is_meta(), src, " is a meta tensor with no data, but ",
             dst, " is on ", dst->device());
}

void check_cast(Op op, at::ScalarType to, at::ScalarType from) {
  if (to == from) return;
  BLIT_CHECK(op, dtype_of(to) && dtype_of(from), "cannot cast ", dtype_text(from), " to ",
             dtype_text(to),
             ": a packed dtype, or one that is newer than torch-blit, is copied only to itself",
             advice_for_pairs(dtype_of(to) ? from : to));
  if (c10::isComplexType(from) && !c10::isComplexType(to) && to != at::kBool) {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
  }
}

void check_copy(Op op, const Argument& dst, const Argument& src) {
  check_tensor(op, dst);
  check_tensor(op, src);
  check_readable(op, dst, src);
  if (dst->scalar_type() == src->scalar_type()) return;
  check_not_packed(op, dst);
  check_not_packed(op, src);
  check_cast(op, dst->scalar_type(), src->scalar_type());
}

void check_not_packed(Op op, const Argument& argument) {
  BLIT_CHECK(
      op, dtype_of(argument->scalar_type()), argument, " is ", dtype_text(argument->scalar_type()),
      ", a packed dtype or one that is newer than torch-blit: it has no cast here, and can only be "
      "copied and swapped within its dtype",
      advice_for_pairs(argument->scalar_type()));
}

bool broadcasts(c10::SymIntArrayRef from, c10::SymIntArrayRef to) {
  bool fits = from.size() <= to.size();
  for (size_t i = 1; fits && i <= from.size(); ++i) {
    const c10::SymInt& size = from[from.size() - i];
    fits = TORCH_GUARD_OR_FALSE(size.sym_eq(1)) ||
           size.sym_eq(to[to.size() - i]).expect_true(__FILE__, __LINE__);
  }
  return fits;
}

void check_broadcast(Op op, const Argument& dst, const Argument& src, const char* advice) {
  BLIT_CHECK(op, broadcasts(src->sym_sizes(), dst->sym_sizes()), src, " is ",
             shape_text(src.tensor), ", which does not broadcast to ", dst, ", which is ",
             shape_text(dst.tensor), advice);
}

void check_swap(Op op, const Argument& a, const Argument& b) {
  check_tensor(op, a);
  check_tensor(op, b);
  check_readable(op, a, b);
  check_readable(op, b, a);
  BLIT_CHECK(op, a->scalar_type() == b->scalar_type(), a, " is ", dtype_text(a->scalar_type()),
             ", but ", b, " is ", dtype_text(b->scalar_type()), ". A swap needs one dtype");
  BLIT_SYM_CHECK(op, a->sym_numel().sym_eq(b->sym_numel()), a, " has ", a->sym_numel(),
                 " elements, but ", b, " has ", b->sym_numel());
}

void check_same_length(Op op, const ListArgument& a, const ListArgument& b) {
  BLIT_CHECK(op, a.size() == b.size(), a.name, " has ", a.size(), " tensors, but ", b.name, " has ",
             b.size());
}

void check_distinct_elements(Op op, const Argument& argument, const Layout& layout) {
  if (layout.is_contiguous()) return;
  const Overlap found = self_overlap(layout);
  BLIT_CHECK(op, found == Overlap::No, "elements of ", argument,
             found == Overlap::Yes ? " overlap each other" : " may overlap each other",
             " (its shape is ", shape_text(argument.tensor), " and its strides are ",
             argument->strides(),
             "), so it cannot be written. Write to an empty tensor of its shape");
}

bool check_swappable(Op op, const Argument& a, const Layout& a_layout, const Argument& b,
                     const Layout& b_layout) {
  check_distinct_elements(op, a, a_layout);
  check_distinct_elements(op, b, b_layout);
  const Overlap found = overlap(a_layout, b_layout);
  if (found == Overlap::No) return true;
  BLIT_CHECK(op, same_view(a_layout, b_layout, a->numel()), a, " and ", b,
             found == Overlap::Yes ? " overlap" : " are too entangled to rule out an overlap",
             ", and are not the same view. Swap only parts that lie apart");
  return false;
}

}  // namespace blit::ops
