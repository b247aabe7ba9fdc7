// quantize_: a scale for each block, and the codes.
#include "csrc/scaled/quantize.h"

#include "ops/arguments/layouts.h"
#include "ops/arguments/sides.h"
#include "ops/dispatch/operator.h"
#include "ops/runtime/call.h"

namespace blit::ops {
namespace {

constexpr Op kQuantize = "quantize_";

void check_has_shape(const Argument& argument, c10::SymIntArrayRef shape, const char* whose) {
  if (has_pairs(argument.tensor)) check_pairs(kQuantize, argument);
  const c10::SymDimVector own = value_shape(argument.tensor);
  bool same = own.size() == shape.size();
  for (size_t i = 0; same && i < own.size(); ++i)
    same = own[i].sym_eq(shape[i]).expect_true(__FILE__, __LINE__);
  BLIT_CHECK(kQuantize, same, argument, " is ", shape_text(own),
             has_pairs(argument.tensor) ? " values, two to an element" : "", ", but ", whose,
             shape_text(shape));
}

void check_beside(const Argument& argument, const Argument& src) {
  check_readable(kQuantize, argument, src);
  BLIT_CHECK(kQuantize, argument->device() == src->device(), argument, " is on ",
             argument->device(), ", but src is on ", src->device());
}

Side written_side(const Argument& argument, at::IntArrayRef shape) {
  const Layout layout = layout_to_write(kQuantize, argument);
  check_distinct_elements(kQuantize, argument, layout);
  return to_side(argument.tensor, layout, Site::plain(device_number(argument.tensor)), shape);
}

// A block along the whole of an empty axis has a scale, which is that of zeros.
void scale_empty_blocks(const Argument& scale) {
  const Side scales = written_side(scale, scale->sizes());
  const ScaleChoice choice(kFourBitRounding, scales.element.dtype, DType::Float);
  const uint32_t value = choice.bits_in_dtype(choice(0, 1).scale);
  Call::run(kQuantize, [&](Call& call) {
    call.executor().update(
        {scales.site.device},
        {Action::Fill, scales.layout(), {{value, 0}, 0, {scales.element.dtype}}});
  });
}

void quantize_(const Tensor& dst_tensor, const Tensor& scale_tensor, const Tensor& src_tensor,
               const OptionalTensor& twin_tensor, at::IntArrayRef block,
               const OptionalTensor& global_tensor) {
  const Argument dst{"dst", dst_tensor};
  const Argument scale{"scale", scale_tensor};
  const Argument src{"src", src_tensor};
  check_dtype(kQuantize, dst,
              {at::kFloat8_e4m3fn, at::kFloat8_e5m2, at::kFloat8_e4m3fnuz, at::kFloat8_e5m2fnuz,
               at::kChar, at::kFloat4_e2m1fn_x2});
  check_scale_dtype(kQuantize, scale, {at::kFloat, at::kFloat8_e4m3fn, at::kFloat8_e8m0fnu});
  check_scalable(kQuantize, src);
  BLIT_CHECK(kQuantize, !block.empty(), "block is empty. For one scale, give -1 for each axis");
  check_block(kQuantize, block, src);
  check_has_shape(dst, src->sym_sizes(), "src is ");
  check_has_shape(scale, block_counts(src->sym_sizes(), block), "src's blocks are ");
  check_beside(dst, src);
  check_beside(scale, src);
  const bool has_twin = twin_tensor && twin_tensor->defined();
  const Argument twin{"twin", has_twin ? *twin_tensor : dst_tensor};
  check_dtype(kQuantize, twin, {dst->scalar_type()});
  check_has_shape(twin, src->sym_sizes(), "src is ");
  check_beside(twin, src);
  const std::optional<Argument> global_scale = given("global_scale", global_tensor);
  if (global_scale) {
    check_global_scale(kQuantize, *global_scale);
    if (!(*global_scale)->is_cpu()) check_beside(*global_scale, src);
  }
  if (!has_work(dst)) {
    if (has_work(scale)) scale_empty_blocks(scale);
    return;
  }

  const at::IntArrayRef shape = src->sizes();
  Quantizing work{written_side(dst, shape), written_side(scale, shape), {}, {}, {}};
  if (global_scale) work.global_scale = operand_side(kQuantize, *global_scale);
  if (has_twin) work.twin = written_side(twin, shape);
  work.src = to_side(src_tensor, layout_to_read(kQuantize, src), work.dst.site, shape);
  for (int64_t axis = src->dim() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const int64_t extent = extent_within(shape[axis], block, src->dim(), axis);
    work.scale.axes[work.extents.size()].size = ceil_div(shape[axis], extent);
    work.extents.push_back(extent);
  }
  BLIT_CHECK(kQuantize, !work.scale.may_overlap(work.dst), "scale overlaps dst");
  BLIT_CHECK(
      kQuantize,
      !work.twin || !(work.twin->may_overlap(work.dst) || work.twin->may_overlap(work.scale)),
      "twin overlaps dst or scale");
  Call::run(kQuantize, [&](Call& call) { quantize(call.executor(), work); });
}

void refuse_gradient(Op op, std::vector<c10::IValue>& values) {
  BLIT_CHECK(op, !is_tracked(values[2].toTensor()),
             "src needs a gradient, but quantizing has no derivative. Pass src.detach()");
}

void derive_quantize(Values values) {
  for (const int index : {0, 1, 3}) {
    if (values[index].isTensor()) record_assignment(values[index].toTensor(), {});
  }
}

TORCH_LIBRARY_FRAGMENT(blit, m) {
  define<quantize_>(m,
                    "quantize_(Tensor(a!) dst, Tensor(b!) scale, Tensor src, Tensor(c!)? "
                    "twin=None, *, int[] block, Tensor? global_scale=None) -> ()",
                    {derive_quantize, addressing::kReduction, refuse_gradient});
}

}  // namespace
}  // namespace blit::ops

namespace torch_blit {

void quantize_(const at::Tensor& dst, const at::Tensor& scale, const at::Tensor& src,
               const std::optional<at::Tensor>& twin, at::IntArrayRef block,
               const std::optional<at::Tensor>& global_scale) {
  blit::ops::dispatch<blit::ops::quantize_>(dst, scale, src, twin, block, global_scale);
}

}  // namespace torch_blit
