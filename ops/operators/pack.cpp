// The operators behind pack(). Its tensors are Python's, so no graph ever names these.
#include "ops/operators/pack.h"

#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "csrc/cpu/packing.h"
#include "csrc/host/huge_pages.h"
#include "ops/arguments/layouts.h"

#ifdef BLIT_WITH_CUDA
#include "ops/runtime/pinned.h"
#endif

namespace blit::ops {
namespace {

Tensor pack(const Tensor& src, bool pin_memory) {
  constexpr Op kOp = "pack";
  const Layout values = layout_to_read(kOp, {"src", src});
  BLIT_CHECK(kOp,
             src.is_cpu() && values.is_contiguous() && values.element == Element{DType::BFloat16} &&
                 values.data % 2 == 0,
             "src must be contiguous bfloat16 on the CPU");
  Tensor packed;
  Call::run_even_if_explaining(kOp, [&](Call& call) {
    call.runtime().run({}, host_job("pack", [&](cpu::ParallelFor threads) {
                         const cpu::Packer packer(values.data, src.numel(), threads);
                         packed = at::empty({packer.bytes()}, src.options().dtype(at::kByte));
#ifdef BLIT_WITH_CUDA
                         if (pin_memory) pin_new_storage(packed.storage());
#endif
                         const Address start = address_of(packed.mutable_data_ptr());
                         if (!pin_memory) prefer_huge_pages({start, start + packer.bytes()});
                         packer.write(start, threads);
                       }));
  });
  return packed;
}

void unpack_(at::TensorList dst_tensors, at::TensorList packed, at::TensorList on_host,
             bool non_blocking) {
  constexpr Op kOp = "copy_";
  BLIT_CHECK(kOp, dst_tensors.size() == packed.size() && packed.size() == on_host.size(),
             "the lists differ in length");
  Call::run(kOp, [&](Call& call) {
    std::vector<Unpacking> entries;
    for (size_t i = 0; i < packed.size(); ++i)
      entries.push_back(unpacking_of(kOp, call, {"dst", dst_tensors[i]}, packed[i], on_host[i]));
    unpack(call.executor(), entries, non_blocking);
  });
}

TORCH_LIBRARY_FRAGMENT(blit, m) {
  m.def("_pack(Tensor src, bool pin_memory) -> Tensor", pack);
  m.def("_unpack_(Tensor(a!)[] dsts, Tensor[] packed, Tensor[] on_host, bool non_blocking) -> ()",
        unpack_);
}

}  // namespace

Unpacking unpacking_of(Op op, Call& call, const Argument& dst, const Tensor& packed,
                       const Tensor& on_host) {
  check_tensor(op, dst);
  check_cast(op, dst->scalar_type(), at::kBFloat16);
  const Layout to = layout_to_write(op, dst);
  check_distinct_elements(op, dst, to);
  const Span span = layout_to_read(op, {"src", packed}).span();
  const Span indexed = layout_to_read(op, {"src", on_host}).span();
  const auto* const index = pointer_at<const int64_t>(indexed.begin);
  const int64_t count = dst->numel();
  BLIT_CHECK(op,
             on_host.is_cpu() && (packed.is_cpu() || packed.device() == dst->device()) &&
                 !dst->is_meta() && (span.begin | indexed.begin) % packing::kAlignment == 0 &&
                 indexed.bytes() > packing::index_bytes(count) && index[0] == count &&
                 index[packing::slabs_of(count) + 1] == span.bytes(),
             "the source is not what pack made of ", count, " elements");
  return {to, Site::plain(device_number(dst.tensor)), span.begin,
          call.site_of(packed, span, dst.tensor), index + 1};
}

}  // namespace blit::ops
