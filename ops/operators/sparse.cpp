#include "csrc/indexed/sparse.h"

#include <ATen/ops/where.h>
#include "ops/arguments/indices.h"
#include "ops/arguments/layouts.h"
#include "ops/dispatch/operator.h"

namespace blit::ops {
namespace {

void set_sparse_(const Tensor& dst, const Tensor& keys, const Tensor& values, bool skip_invalid) {
  constexpr Op kOp = "set_sparse_";
  const Argument target{"dst", dst};
  const Argument positions{"keys", keys};
  const Argument source{"values", values};
  check_copy(kOp, target, source);
  check_index_tensor(kOp, positions);
  check_readable(kOp, target, positions);
  BLIT_CHECK(kOp, values.dim() == 1, "values must be 1-D, but is ", shape_text(values));
  BLIT_SYM_CHECK(kOp, keys.sym_numel().sym_eq(values.sym_numel()), "there are ", keys.sym_numel(),
                 " keys, but ", values.sym_numel(), " values");
  if (dst.is_meta() || keys.numel() == 0) return;
  BLIT_CHECK(kOp,
             keys.is_cpu() || keys.device() == dst.device() || keys.device() == values.device(),
             "keys is on ", keys.device(), ", which takes no part: dst is on ", dst.device(),
             ". Put keys there, or on the CPU");

  Call::run(kOp, [&](Call& call) {
    if (const auto invalid =
            skip_invalid ? std::nullopt : find_invalid(kOp, call, positions, dst.numel())) {
      raise_invalid(kOp, positions, *invalid, c10::str("dst has ", dst.numel(), " elements"));
    }
    if (dst.numel() == 0) return;
    const Layout layout = layout_to_write(kOp, target);
    check_distinct_elements(kOp, target, layout);
    const int device = device_number(dst);
    if (dst.is_cuda() && values.is_cpu() && values.numel() > 1 &&
        !call.runtime().capturing(device)) {
      // The host reads them now, so a download that is still queued for them must come first.
      const Site site = call.site_of(values, layout_to_read(kOp, source).span(), dst);
      if (site.memory != Memory::Pageable) call.runtime().synchronize({device});
    }
    const Address packed_values = packed_copy(kOp, call, source, layout.element, device);
    const Address packed_keys = packed_copy(kOp, call, positions, {DType::Long}, device);
    set_sparse(call.executor(), device, layout, packed_keys, packed_values, keys.numel());
  });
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

TORCH_LIBRARY_FRAGMENT(blit, m) {
  define<set_sparse_>(
      m,
      "set_sparse_(Tensor(a!) dst, Tensor keys, Tensor values, *, bool skip_invalid=False) -> ()",
      {derive_set_sparse, addressing::kKeys});
}

}  // namespace
}  // namespace blit::ops

namespace torch_blit {

void set_sparse_(const at::Tensor& dst, const at::Tensor& keys, const at::Tensor& values,
                 bool skip_invalid) {
  blit::ops::dispatch<blit::ops::set_sparse_>(dst, keys, values, skip_invalid);
}

}  // namespace torch_blit
