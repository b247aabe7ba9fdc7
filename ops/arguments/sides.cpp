#include "ops/arguments/sides.h"

#include "ops/arguments/layouts.h"
#include "ops/runtime/call.h"

namespace blit::ops {

void check_dtype(Op op, const Argument& argument, std::initializer_list<at::ScalarType> dtypes) {
  check_tensor(op, argument);
  if (std::ranges::find(dtypes, argument->scalar_type()) != dtypes.end()) return;
  std::string names;
  for (const at::ScalarType& dtype : dtypes) {
    if (!names.empty()) names += &dtype == dtypes.end() - 1 ? " or " : ", ";
    names += dtype_text(dtype);
  }
  BLIT_CHECK(op, false, argument, " is ", dtype_text(argument->scalar_type()), ", but must be ",
             names);
}

void check_scalable(Op op, const Argument& argument) {
  check_dtype(op, argument,
              {at::kFloat, at::kBFloat16, at::kHalf, at::kFloat8_e4m3fn, at::kFloat8_e5m2,
               at::kFloat8_e4m3fnuz, at::kFloat8_e5m2fnuz, at::kByte, at::kChar, at::kShort});
}

void check_pairs(Op op, const Argument& argument) {
  check_tensor(op, argument);
  BLIT_CHECK(op, argument->dim() > 0, argument,
             " is float4_e2m1fn_x2, and so needs an axis for its pairs");
  BLIT_SYM_CHECK(op,
                 argument->sym_size(-1).sym_le(1) | argument->sym_stride(-1).sym_eq(1) |
                     argument->sym_numel().sym_eq(0),
                 argument,
                 " is float4_e2m1fn_x2, so its last axis must be contiguous, but has stride ",
                 argument->sym_stride(-1), ". Transpose the other side instead");
}

c10::SymDimVector value_shape(const Tensor& tensor) {
  c10::SymDimVector shape(tensor.sym_sizes());
  if (has_pairs(tensor)) shape.back() *= 2;
  return shape;
}

void check_scale_dtype(Op op, const Argument& scale, std::initializer_list<at::ScalarType> dtypes) {
  check_tensor(op, scale);
  BLIT_CHECK(op, scale->scalar_type() != at::kByte, scale,
             " is uint8. Say what its bytes are: ", scale,
             ".view(torch.float8_e8m0fnu) for MXFP4 and MXFP8, or ", scale,
             ".view(torch.float8_e4m3fn) for NVFP4");
  check_dtype(op, scale, dtypes);
}

void check_global_scale(Op op, const Argument& global_scale) {
  check_dtype(op, global_scale, {at::kFloat});
  check_single(op, global_scale);
}

std::optional<Argument> given(const char* name, const std::optional<Tensor>& tensor) {
  if (!tensor || !tensor->defined()) return std::nullopt;
  return Argument{name, *tensor};
}

void check_block(Op op, at::IntArrayRef block, const Argument& blocked) {
  BLIT_CHECK(op, std::ssize(block) <= blocked->dim(), "block is ", block, ", but ", blocked, " is ",
             shape_text(blocked.tensor));
  for (const int64_t extent : block) {
    BLIT_CHECK(op, extent > 0 || extent == kWholeAxis, "block is ", block,
               ", but an extent must be positive, or -1 for a whole axis");
  }
}

c10::SymDimVector block_counts(c10::SymIntArrayRef shape, at::IntArrayRef block) {
  constexpr int64_t kLongerThanAny = int64_t{1} << 62;
  c10::SymDimVector counts;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t extent = std::min(extent_along(block, std::ssize(shape), axis), kLongerThanAny);
    if (extent == 1) {
      counts.push_back(shape[axis]);
    } else {
      counts.push_back(extent == kWholeAxis ? c10::SymInt(1)
                                            : (shape[axis] + (extent - 1)) / extent);
    }
  }
  return counts;
}

Side to_side(const Tensor& tensor, const Layout& layout, Site site, at::IntArrayRef shape) {
  Side side{layout.data, layout.element, site, {}};
  for (int64_t i = 1; i <= std::ssize(shape); ++i) {
    if (shape.end()[-i] == 1) continue;
    const bool broadcast = i > tensor.dim() || tensor.size(-i) == 1;
    side.axes.push_back(broadcast
                            ? Axis{shape.end()[-i], 0}
                            : Axis{tensor.size(-i), tensor.stride(-i) * layout.element.width()});
  }
  side.has_pairs = has_pairs(tensor);
  if (side.has_pairs) side.axes[0] = {tensor.size(-1), 1};
  return side;
}

Side operand_side(Op op, const Argument& operand, at::IntArrayRef shape) {
  return to_side(operand.tensor, layout_to_read(op, operand),
                 Site::plain(device_number(operand.tensor)), shape);
}

}  // namespace blit::ops
