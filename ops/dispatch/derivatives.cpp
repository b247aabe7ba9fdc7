#include "ops/dispatch/derivatives.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/where.h>

#include "ops/dispatch/history.h"
#include "ops/include/torch_blit/ops.h"

namespace blit::ops {
namespace {

using at::Tensor;
using c10::SymInt;
using Values = c10::ArrayRef<c10::IValue>;

bool has_derivative(const Tensor& dst, const Tensor& src) {
  return is_differentiable(dst) && (is_tracked(dst) || is_tracked(src));
}

bool is_empty(const Tensor& tensor) { return TORCH_GUARD_OR_FALSE(tensor.sym_numel().sym_eq(0)); }

// On dst's device, and in a dtype that holds dst's and that every ATen operator takes.
Tensor widened(const Tensor& tensor, const Tensor& dst) {
  const bool exact = dst.scalar_type() == at::kDouble || dst.scalar_type() == at::kComplexDouble;
  const at::ScalarType real = exact ? at::kDouble : at::kFloat;
  const at::ScalarType dtype = dst.is_complex() ? c10::toComplexType(real) : real;
  if (tensor.scalar_type() == dtype && tensor.device() == dst.device()) return tensor;
  return torch_blit::to_copy(tensor, dst.device(), dtype);
}

Tensor shaped_like(const Tensor& tensor, const Tensor& dst) {
  return tensor.reshape_symint(dst.sym_sizes());
}

Tensor single_element(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor().reshape({}) : Tensor();
}

// For each of `places`, the position in `keys` that names it last, or -1.
Tensor last_naming(const SymInt& places, const Tensor& keys, at::Device device) {
  const Tensor local_keys = keys.to(device);
  const auto options = local_keys.options().dtype(at::kLong);
  const Tensor positions = local_keys.new_empty_symint({keys.sym_numel()}, options);
  torch_blit::sequence_(positions);
  Tensor found = local_keys.new_full_symint({places}, -1, options);
  torch_blit::set_sparse_(found, local_keys, positions, /*skip_invalid=*/true);
  return found;
}

void derive_copy(Values values) { record_assignment(values[0].toTensor(), values[1].toTensor()); }

void derive_to_copy(Values values) {
  record_assignment(values.back().toTensor(), values[0].toTensor());
}

void derive_peer_copy(Values values) {
  const Tensor& dst = values[0].toTensor();
  record_assignment(dst, shaped_like(values[1].toTensor(), dst));
}

void derive_copy_flat(Values values) {
  const Tensor& dst = values[0].toTensor();
  const Tensor& src = values[1].toTensor();
  const SymInt count = values[3].isNone() ? src.sym_numel() : values[3].toSymInt();
  Tensor flat = src.flatten().slice_symint(0, 0, count);
  if (!has_derivative(dst, src)) return;
  if (!TORCH_GUARD_OR_FALSE(count.sym_eq(dst.sym_numel()))) {
    flat = at::cat({widened(flat, dst), widened(dst, dst).flatten().slice_symint(0, count)});
  }
  record_assignment(dst, shaped_like(flat, dst));
}

void derive_copy_tile(Values values) {
  const SymInt rows = values[2].toSymInt();
  const SymInt cols = values[3].toSymInt();
  const auto tile = [&](const Tensor& side) {
    return side.dim() == 1 ? side.slice_symint(0, 0, rows * cols)
                           : side.slice_symint(0, 0, rows).slice_symint(1, 0, cols);
  };
  const Tensor dst = tile(values[0].toTensor());
  record_assignment(dst, shaped_like(tile(values[1].toTensor()), dst));
}

void derive_swaps(at::TensorList a, at::TensorList b) {
  // Being simultaneous, the assignments of a pair that is listed twice merely repeat.
  std::vector<Assignment> assignments;
  for (size_t i = 0; i < a.size(); ++i) {
    assignments.push_back({a[i], shaped_like(b[i], a[i])});
    assignments.push_back({b[i], shaped_like(a[i], b[i])});
  }
  record_assignments(assignments);
}

void derive_swap(Values values) { derive_swaps(values[0].toTensor(), values[1].toTensor()); }

// For sequence_ too: every element has derivative 1 by `start`.
void derive_fill(Values values) {
  record_assignment(values[0].toTensor(), single_element(values[1]));
}

void derive_add(Values values) {
  const Tensor& dst = values[0].toTensor();
  const Tensor value = single_element(values[1]);
  // Adding a constant leaves the history as it is.
  if (!is_tracked(value)) return;
  record_assignment(dst, widened(dst, dst).add(widened(value, dst)));
}

void derive_set_sparse(Values values) {
  const Tensor& dst = values[0].toTensor();
  const Tensor& src = values[2].toTensor();
  if (!has_derivative(dst, src) || is_empty(src)) return;
  const Tensor from =
      shaped_like(last_naming(dst.sym_numel(), values[1].toTensor(), dst.device()), dst);
  const Tensor gathered = widened(src, dst).index_select(0, from.clamp_min(0).flatten());
  record_assignment(dst, at::where(from.ge(0), shaped_like(gathered, dst), widened(dst, dst)));
}

void derive_foreach_copy(Values values) {
  const std::vector<Tensor> dsts = values[0].toTensorVector();
  const std::vector<Tensor> srcs = values[1].toTensorVector();
  for (size_t i = 0; i < dsts.size(); ++i) record_assignment(dsts[i], srcs[i]);
}

void derive_foreach_swap(Values values) {
  derive_swaps(values[0].toTensorVector(), values[1].toTensorVector());
}

void derive_foreach_fill(Values values) {
  for (const Tensor& dst : values[0].toTensorVector()) record_assignment(dst, {});
}

void derive_blocks(const Tensor& dst, const Tensor& src, const Tensor& dst_index,
                   const Tensor& src_index, int64_t dim) {
  if (!has_derivative(dst, src) || is_empty(dst) || is_empty(src) || is_empty(dst_index)) return;
  const Tensor entry = last_naming(dst.sym_size(dim), dst_index, dst.device());
  const Tensor from = src_index.to(dst.device()).index_select(0, entry.clamp_min(0));
  const Tensor moved = entry.ge(0).logical_and(from.ge(0)).logical_and(from.lt(src.sym_size(dim)));
  const Tensor gathered = widened(src, dst).index_select(dim, from.mul(moved));
  std::vector<int64_t> along_dim(dst.dim(), 1);
  along_dim[c10::maybe_wrap_dim(dim, dst.dim())] = -1;
  record_assignment(dst, at::where(moved.view(along_dim), gathered, widened(dst, dst)));
}

void derive_copy_blocks(Values values) {
  const std::vector<Tensor> dsts = values[0].toTensorVector();
  const std::vector<Tensor> srcs = values[1].toTensorVector();
  for (size_t i = 0; i < dsts.size(); ++i) {
    derive_blocks(dsts[i], srcs[i], values[2].toTensor(), values[3].toTensor(), values[4].toInt());
  }
}

constexpr std::pair<std::string_view, Derivative> kDerivatives[] = {
    {"copy_", derive_copy},
    {"copy_flat_", derive_copy_flat},
    {"copy_tile_", derive_copy_tile},
    {"peer_copy_", derive_peer_copy},
    {"to_copy", derive_to_copy},
    {"swap_", derive_swap},
    {"fill_", derive_fill},
    {"add_", derive_add},
    {"sequence_", derive_fill},
    {"set_sparse_", derive_set_sparse},
    {"foreach_copy_", derive_foreach_copy},
    {"foreach_swap_", derive_foreach_swap},
    {"foreach_fill_", derive_foreach_fill},
    {"copy_blocks_", derive_copy_blocks},
};

}  // namespace

Derivative derivative_of(Op op) {
  for (const auto& [name, derivative] : kDerivatives) {
    if (name == op) return derivative;
  }
  BLIT_CHECK(op, false, "the operator has no derivative. Use torch.no_grad()");
}

}  // namespace blit::ops
