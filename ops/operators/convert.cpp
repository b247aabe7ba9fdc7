// convert_ and foreach_convert_: casts with a scale, a shift or stochastic rounding.
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>

#include "csrc/scaled/convert_list.h"
#include "ops/arguments/sides.h"
#include "ops/dispatch/operator.h"
#include "ops/runtime/list_entries.h"

namespace blit::ops {
namespace {

void check_sides(Op op, const Argument& dst, const Argument& src,
                 const char* advice_for_bytes = "") {
  check_scalable(op, dst);
  check_scalable(op, src);
  check_readable(op, dst, src);
  check_broadcast(op, dst, src, src->scalar_type() == at::kByte ? advice_for_bytes : "");
}

// One or both may have 4-bit codes.
void check_sides_or_pairs(Op op, const Argument& dst, const Argument& src) {
  if (!dst->defined() || !src->defined() || (!has_pairs(dst.tensor) && !has_pairs(src.tensor))) {
    return check_sides(op, dst, src,
                       ". If its bytes are 4-bit codes, pass src.view(torch.float4_e2m1fn_x2)");
  }
  for (const Argument& side : {dst, src})
    (has_pairs(side.tensor) ? check_pairs : check_scalable)(op, side);
  check_readable(op, dst, src);
  const c10::SymDimVector to = value_shape(dst.tensor);
  const c10::SymDimVector from = value_shape(src.tensor);
  BLIT_CHECK(op, broadcasts(from, to), src, " has ", shape_text(from),
             " values, which do not broadcast to ", dst, ", which has ", shape_text(to),
             ". A float4_e2m1fn_x2 element is two values along the last axis");
}

at::DimVector value_sizes(const Tensor& tensor) {
  return at::DimVector(C10_AS_INTARRAYREF_SLOW(value_shape(tensor)));
}

void check_factor(Op op, const Argument& factor) {
  check_scale_dtype(
      op, factor, {at::kFloat, at::kBFloat16, at::kHalf, at::kFloat8_e4m3fn, at::kFloat8_e8m0fnu});
}

void check_seed(Op op, const Argument& seed) {
  check_dtype(op, seed, {at::kLong});
  check_single(op, seed);
}

void check_within_reach(Op op, const Argument& operand, const Argument& dst, const Argument& src) {
  check_readable(op, dst, operand);
  BLIT_CHECK(op,
             operand->is_cpu() || dst->is_meta() || operand->device() == dst->device() ||
                 operand->device() == src->device(),
             operand, " is on ", operand->device(),
             ", but must be on the CPU or on a GPU that takes part: ", dst, " is on ",
             dst->device(), " and ", src, " on ", src->device());
}

std::pair<Side, Side> sides_of(Op op, Call& call, const Argument& dst, const Argument& src) {
  const Layout to = layout_to_write(op, dst);
  check_distinct_elements(op, dst, to);
  const Layout from = layout_to_read(op, src);
  const at::DimVector shape = value_sizes(dst.tensor);
  return {to_side(dst.tensor, to, call.site_of(dst.tensor, to.span(), src.tensor), shape),
          to_side(src.tensor, from, call.site_of(src.tensor, from.span(), dst.tensor), shape)};
}

// Where dst lies in a larger tensor, to which the blocks, factors and draws belong.
struct Shard {
  c10::SymIntArrayRef whole;
  c10::SymIntArrayRef corner;  // Empty if it is all zeros.
  int64_t entry;
};

// Narrows a factor of the whole to the blocks that the shard touches.
Side factor_side(Op op, const Argument& factor, at::IntArrayRef shape, const Shard& shard,
                 at::IntArrayRef block) {
  Side side = operand_side(op, factor, shape);
  const int64_t rank = std::ssize(shape);
  int kept = 0;
  for (int64_t i = 1; i <= std::ssize(shard.corner); ++i) {
    const int64_t extent = extent_along(block, rank, rank - i);
    const int64_t start = shard.corner.end()[-i].expect_int();
    const int64_t size = shape.end()[-i];
    const int axis = size > 1 ? kept++ : -1;
    if (i > factor->dim() || factor->size(-i) == 1) continue;
    side.data += start / extent * factor->stride(-i) * side.element.width();
    if (axis >= 0) side.axes[axis].size = (start + size - 1) / extent - start / extent + 1;
  }
  return side;
}

void place(Converting& work, at::IntArrayRef shape, const Shard& shard, at::IntArrayRef block) {
  int kept = 0;
  int64_t step = 1;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    const int64_t size = shard.whole[axis].expect_int();
    const int64_t start = shard.corner.empty() ? 0 : shard.corner[axis].expect_int();
    const int64_t extent = extent_within(size, block, std::ssize(shape), axis);
    if (shape[axis] > 1) work.placements[kept++] = {step, extent, start % extent};
    work.position += start * step;
    step *= size;
  }
  work.entry = static_cast<uint32_t>(shard.entry);
}

void convert_part(const Argument& dst, const Argument& src, const std::optional<Argument>& scale,
                  const std::optional<Argument>& shift, const std::optional<Argument>& seed,
                  const Shard& shard, at::IntArrayRef block, bool divide, bool non_blocking,
                  const std::optional<Argument>& global_scale = {}) {
  constexpr Op kOp = "convert_";
  check_block(kOp, block, dst);
  if (seed) check_seed(kOp, *seed);
  if (global_scale) check_global_scale(kOp, *global_scale);
  for (const std::optional<Argument>& factor : {scale, shift}) {
    if (!factor) continue;
    check_factor(kOp, *factor);
    const c10::SymDimVector counts = block_counts(shard.whole, block);
    BLIT_CHECK(kOp, broadcasts((*factor)->sym_sizes(), counts), *factor, " is ",
               shape_text(factor->tensor), ", which does not broadcast to ",
               block.empty() ? "dst, which is " : "dst's blocks, which are ", shape_text(counts),
               block.empty() ? ". For one value for each block of dst, pass block=" : "");
  }
  for (const std::optional<Argument>& operand : {scale, shift, seed, global_scale}) {
    if (operand) check_within_reach(kOp, *operand, dst, src);
  }
  if (!has_work(dst)) return;
  Call::run(kOp, [&](Call& call) {
    const auto [to, from] = sides_of(kOp, call, dst, src);
    Converting work(to, from);
    const at::DimVector shape = value_sizes(dst.tensor);
    place(work, shape, shard, block);
    if (scale) work.operands.scale = factor_side(kOp, *scale, shape, shard, block);
    if (shift) work.operands.shift = factor_side(kOp, *shift, shape, shard, block);
    if (seed) work.operands.seed = operand_side(kOp, *seed);
    if (global_scale) work.operands.global_scale = operand_side(kOp, *global_scale);
    work.operands.divide = divide;
    work.non_blocking = non_blocking;
    convert(call.executor(), work);
  });
}

void convert_(const Tensor& dst, const Tensor& src, const OptionalTensor& scale,
              const OptionalTensor& shift, const OptionalTensor& seed, at::IntArrayRef block,
              bool divide, bool non_blocking, const OptionalTensor& global_scale) {
  check_sides_or_pairs("convert_", {"dst", dst}, {"src", src});
  convert_part({"dst", dst}, {"src", src}, given("scale", scale), given("shift", shift),
               given("seed", seed), {value_shape(dst), {}, 0}, block, divide, non_blocking,
               given("global_scale", global_scale));
}

// For DTensors.
void convert_shard_(const Tensor& dst, const Tensor& src, const OptionalTensor& scale,
                    const OptionalTensor& shift, const OptionalTensor& seed, at::IntArrayRef block,
                    bool divide, bool non_blocking, c10::SymIntArrayRef whole,
                    c10::SymIntArrayRef corner, int64_t entry) {
  constexpr Op kOp = "convert_";
  check_sides(kOp, {"dst", dst}, {"src", src});
  BLIT_CHECK(kOp, std::ssize(whole) == dst.dim() && corner.size() == whole.size(),
             "a shard has the rank of its whole");
  for (int64_t axis = 0; axis < dst.dim(); ++axis) {
    BLIT_SYM_CHECK(kOp,
                   corner[axis].sym_ge(0) & (corner[axis] + dst.sym_size(axis)).sym_le(whole[axis]),
                   "a shard must lie inside its whole");
  }
  convert_part({"dst", dst}, {"src", src}, given("scale", scale), given("shift", shift),
               given("seed", seed), {whole, corner, entry}, block, divide, non_blocking);
}

void foreach_convert_(at::TensorList dst_tensors, at::TensorList src_tensors,
                      const OptionalTensor& scale_tensor, const OptionalTensor& seed_tensor,
                      bool non_blocking) {
  constexpr Op kOp = "foreach_convert_";
  const ListArgument dsts{"dsts", dst_tensors};
  const ListArgument srcs{"srcs", src_tensors};
  const std::optional<Argument> scale = given("scale", scale_tensor);
  const std::optional<Argument> seed = given("seed", seed_tensor);
  check_same_length(kOp, dsts, srcs);
  if (seed) check_seed(kOp, *seed);
  if (scale) {
    check_factor(kOp, *scale);
    check_single(kOp, *scale);
  }
  for (const Tensor& dst : dst_tensors) prepare_to_write(dst);
  Call::run(kOp, [&](Call& call) {
    ConvertingList list;
    bool anything = false;
    for (int64_t i = 0; i < dsts.size(); ++i) {
      const std::optional<Entry> plain = plain_entry(call, dst_tensors[i], src_tensors[i]);
      if (!plain || !Rounding::knows(plain->conversion.dst.dtype) ||
          !Rounding::knows(plain->conversion.src.dtype))
        check_sides(kOp, dsts[i], srcs[i]);
      for (const std::optional<Argument>& operand : {scale, seed}) {
        if (operand) check_within_reach(kOp, *operand, dsts[i], srcs[i]);
      }
      if (!has_work(dsts[i])) continue;
      anything = true;
      if (plain) {
        list.add(i, *plain);
      } else {
        const auto [to, from] = sides_of(kOp, call, dsts[i], srcs[i]);
        list.add(i, to, from);
      }
    }
    if (!anything) return;
    Operands operands;
    if (scale) operands.scale = operand_side(kOp, *scale);
    if (seed) operands.seed = operand_side(kOp, *seed);
    list.run(call.executor(), operands, non_blocking);
  });
}

Tensor tensor_or_none(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor() : Tensor();
}

// The tensors of torch.func have no storage to compare, but do have their bases.
bool shares_storage(const Tensor& tensor, at::TensorList others) {
  if (!tensor.defined()) return false;
  const auto base_of = [](const Tensor& of) {
    return of.is_view() ? of._base().unsafeGetTensorImpl() : of.unsafeGetTensorImpl();
  };
  const c10::Storage& storage = tensor.unsafeGetTensorImpl()->unsafe_storage();
  return std::ranges::any_of(others, [&](const Tensor& other) {
    return base_of(tensor) == base_of(other) ||
           (storage && storage.is_alias_of(other.unsafeGetTensorImpl()->unsafe_storage()));
  });
}

// With a factor for each element of dst.
Tensor spread(const Tensor& factor, const Tensor& dst, at::IntArrayRef block) {
  Tensor result = widened(factor, dst);
  for (int64_t i = 1; i <= std::min(std::ssize(block), factor.dim()); ++i) {
    const int64_t extent = block.end()[-i];
    if (extent <= 1 || TORCH_GUARD_OR_FALSE(factor.sym_size(-i).sym_eq(1))) continue;
    const Tensor places = at::arange(dst.sym_size(-i), result.options().dtype(at::kLong));
    result = result.index_select(-i, places.div(extent, "floor"));
  }
  return result;
}

// Before broadcasting.
Tensor values_of(const Tensor& src, const Tensor& dst) {
  if (!has_pairs(src)) return widened(src, dst);
  Tensor values = at::empty_symint(value_shape(src), dst.options().dtype(at::kFloat));
  torch_blit::convert_(values, src.detach());
  return values;
}

void record_formula(const Tensor& dst, const Tensor& src, const Tensor& scale,
                    const Tensor& shift = {}, at::IntArrayRef block = {}, bool divide = false,
                    const Tensor& global_scale = {}) {
  if (!is_differentiable(dst)) return;
  const bool has_gradient =
      is_tracked(src) || is_tracked(scale) || is_tracked(shift) || is_tracked(global_scale);
  if (!has_gradient || has_pairs(dst)) return record_assignment(dst, {});
  Tensor value = values_of(src, dst);
  Tensor factors = scale.defined() ? spread(scale, dst, block) : Tensor();
  if (global_scale.defined()) {
    const Tensor global = widened(global_scale, dst).reshape({});
    factors = factors.defined() ? factors.mul(global) : global;
  }
  if (factors.defined()) value = divide ? value.div(factors) : value.mul(factors);
  record_assignment(dst, shift.defined() ? value.add(spread(shift, dst, block)) : value);
}

// A product's derivative needs the values of its two sides.
void keep_for_convert(Op /*op*/, std::vector<c10::IValue>& values) {
  for (const int index : {1, 2, 8}) {
    const Tensor tensor = tensor_or_none(values[index]);
    if (shares_storage(tensor, values[0].toTensor())) values[index] = torch_blit::to_copy(tensor);
  }
}

void derive_convert(Values values) {
  record_formula(values[0].toTensor(), values[1].toTensor(), tensor_or_none(values[2]),
                 tensor_or_none(values[3]), values[5].toIntVector(), values[6].toBool(),
                 tensor_or_none(values[8]));
}

void keep_for_foreach_convert(Op op, std::vector<c10::IValue>& values) {
  const std::vector<Tensor> dsts = values[0].toTensorVector();
  std::vector<Tensor> srcs = values[1].toTensorVector();
  const Tensor scale = tensor_or_none(values[2]);
  if (shares_storage(scale, dsts)) values[2] = torch_blit::to_copy(scale);
  if (!is_tracked(scale) || srcs.size() != dsts.size()) return;
  for (size_t i = 0; i < srcs.size(); ++i) {
    if (!shares_storage(srcs[i], at::TensorList(dsts).slice(i))) continue;
    BLIT_CHECK(op, !shares_storage(srcs[i], at::TensorList(dsts).slice(0, i)),
               "scale's gradient needs the values of srcs[", i,
               "], whose storage is written both before and after it is read. Use convert_");
    srcs[i] = torch_blit::to_copy(srcs[i]);
  }
  values[1] = srcs;
}

void derive_foreach_convert(Values values) {
  const std::vector<Tensor> dsts = values[0].toTensorVector();
  const std::vector<Tensor> srcs = values[1].toTensorVector();
  const Tensor scale = values[2].isTensor() ? values[2].toTensor().reshape({}) : Tensor();
  for (size_t i = 0; i < dsts.size(); ++i) {
    // The versions of all that is written are about to change, which would void a saved source.
    const bool is_saved = is_tracked(scale) && shares_storage(srcs[i], dsts);
    record_formula(dsts[i], is_saved ? torch_blit::to_copy(srcs[i]) : srcs[i], scale);
  }
}

TORCH_LIBRARY_FRAGMENT(blit, m) {
  define<convert_>(
      m,
      "convert_(Tensor(a!) dst, Tensor src, Tensor? scale=None, Tensor? shift=None, Tensor? "
      "seed=None, *, int[] block=[], bool divide=False, bool non_blocking=False, Tensor? "
      "global_scale=None) -> ()",
      {derive_convert, addressing::kFormula, keep_for_convert});
  define<convert_shard_>(
      m,
      "_convert_shard_(Tensor(a!) dst, Tensor src, Tensor? scale, Tensor? shift, Tensor? seed, *, "
      "int[] block, bool divide, bool non_blocking, SymInt[] whole, SymInt[] corner, int entry) -> "
      "()",
      {[](Values) { TORCH_CHECK(false, "blit._convert_shard_ has no derivative"); },
       addressing::kShard});
  define<foreach_convert_>(
      m,
      "foreach_convert_(Tensor(a!)[] dsts, Tensor[] srcs, Tensor? scale=None, Tensor? seed=None, "
      "*, bool non_blocking=False) -> ()",
      {derive_foreach_convert, addressing::kFormula, keep_for_foreach_convert});
}

}  // namespace
}  // namespace blit::ops

namespace torch_blit {

void convert_(const at::Tensor& dst, const at::Tensor& src, const std::optional<at::Tensor>& scale,
              const std::optional<at::Tensor>& shift, const std::optional<at::Tensor>& seed,
              at::IntArrayRef block, bool divide, bool non_blocking,
              const std::optional<at::Tensor>& global_scale) {
  blit::ops::dispatch<blit::ops::convert_>(dst, src, scale, shift, seed, block, divide,
                                           non_blocking, global_scale);
}

void foreach_convert_(at::TensorList dsts, at::TensorList srcs,
                      const std::optional<at::Tensor>& scale, const std::optional<at::Tensor>& seed,
                      bool non_blocking) {
  blit::ops::dispatch<blit::ops::foreach_convert_>(dsts, srcs, scale, seed, non_blocking);
}

}  // namespace torch_blit
