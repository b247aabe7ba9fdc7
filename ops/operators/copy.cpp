// The copy operators. They differ in the layouts that they form, and share everything after that.
#include <ATen/ops/empty_like.h>

#include <ATen/Context.h>
#include <ATen/ops/cat.h>
#include "csrc/core/overlap.h"
#include "ops/arguments/layouts.h"
#include "ops/dispatch/operator.h"
#include "ops/runtime/call.h"

#ifdef BLIT_WITH_CUDA
#include "ops/runtime/pinned.h"
#endif

namespace blit::ops {
namespace {

struct CopyArguments {
  Op op;
  Argument dst;
  Argument src;
  std::optional<Argument> staging;

  CopyArguments(Op op, const Tensor& dst_tensor, const Tensor& src_tensor,
                const OptionalTensor& staging_tensor = {})
      : op(op), dst{"dst", dst_tensor}, src{"src", src_tensor} {
    check_copy(op, dst, src);
    if (staging_tensor && staging_tensor->defined()) {
      check_staging(staging.emplace(Argument{"staging", *staging_tensor}));
    }
  }

  void check_staging(const Argument& buffer) const {
    check_tensor(op, buffer);
    BLIT_CHECK(op, buffer->is_cpu() || (buffer->is_meta() && dst->is_meta()), "staging is on ",
               buffer->device(), ", but must be on the CPU");
    BLIT_CHECK(op, buffer->is_contiguous(), "staging must be contiguous, but its strides are ",
               buffer->sym_strides());
    const auto width = static_cast<int64_t>(std::min(dst->itemsize(), src->itemsize()));
    BLIT_SYM_CHECK(op, buffer->sym_nbytes().sym_ge(width), "staging has ", buffer->sym_nbytes(),
                   " bytes, but one element takes ", width);
  }

  Layout written() const {
    Layout layout = layout_to_write(op, dst);
    check_distinct_elements(op, dst, layout);
    return layout;
  }

  // `make_pair()` is called only if there is something to copy.
  template <class MakePair>
  void copy(bool anything, bool non_blocking, const MakePair& make_pair) const {
    if (dst->is_meta() || (!anything && !staging)) return;
    Call::run(op, [&](Call& call) {
      const std::optional<Staging> buffer = staging ? locate_staging(call) : std::nullopt;
      if (!anything) return;
      Transfer transfer = call.transfer(dst.tensor, src.tensor, make_pair(), non_blocking);
      transfer.staging = buffer;
      run_transfer(call.executor(), transfer);
    });
  }

  std::optional<Staging> locate_staging(Call& call) const {
    const Layout buffer = layout_to_write(op, *staging);
    for (const Argument& side : {dst, src}) {
      BLIT_CHECK(op, side->numel() == 0 || overlap(buffer, layout_to_read(op, side)) == Overlap::No,
                 "staging overlaps ", side);
    }
    if (!dst->is_cuda() && !src->is_cuda()) return std::nullopt;
    const Site site =
        call.site_of(staging->tensor, buffer.span(), (dst->is_cuda() ? dst : src).tensor);
    BLIT_CHECK(op, site.memory == Memory::Pinned,
               "staging must be pinned when a GPU takes part. Pass a pinned buffer, or none");
    return Staging{site, buffer.span()};
  }
};

void broadcast_copy(const CopyArguments& arguments, bool non_blocking) {
  const Argument& dst = arguments.dst;
  check_broadcast(arguments.op, dst, arguments.src);
  if (dst->is_meta()) return;
  arguments.copy(dst->numel() > 0, non_blocking, [&] {
    return Pair{arguments.written(), layout_to_read(arguments.op, arguments.src, dst->sizes()),
                dst->numel()};
  });
}

void check_holds_tile(Op op, const Argument& side, const c10::SymInt& rows,
                      const c10::SymInt& cols) {
  BLIT_CHECK(op, side->dim() == 1 || side->dim() == 2, side, " must be 1-D or 2-D, but is ",
             shape_text(side.tensor));
  if (side->dim() == 2) {
    BLIT_SYM_CHECK(op, rows.sym_le(side->sym_size(0)) & cols.sym_le(side->sym_size(1)),
                   "the tile is ", rows, " x ", cols, ", but ", side, " is ",
                   shape_text(side.tensor));
    return;
  }
  int64_t product = 0;
  const bool overflows = !rows.is_heap_allocated() && !cols.is_heap_allocated() &&
                         __builtin_mul_overflow(rows.expect_int(), cols.expect_int(), &product);
  BLIT_CHECK(
      op, !overflows && (rows * cols).sym_le(side->sym_size(0)).expect_true(__FILE__, __LINE__),
      "the tile is ", rows, " x ", cols, ", but ", side, " has ", side->sym_size(0), " elements");
}

Layout tile_of(const Tensor& tensor, const Layout& whole, int64_t rows, int64_t cols) {
  if (tensor.dim() == 1) return trimmed(whole, rows * cols);
  Layout tile{whole.data, whole.element, {}};
  // The stride of an axis of size 1 may be anything, even too large to multiply.
  if (cols > 1) tile.add_outer_axis(cols, tensor.stride(1) * whole.element.width());
  if (rows > 1) tile.add_outer_axis(rows, tensor.stride(0) * whole.element.width());
  return tile;
}

bool lie_alike(const Tensor& dst, const Tensor& src) {
  if (dst.is_contiguous() && src.is_contiguous()) return true;
  if (dst.sym_sizes() != src.sym_sizes() || !dst.is_non_overlapping_and_dense()) return false;
  for (int64_t i = 0; i < dst.dim(); ++i) {
    if (dst.sym_size(i) != 1 && dst.sym_stride(i) != src.sym_stride(i)) return false;
  }
  return true;
}

void check_raw_transfer(Op op, const Tensor& dst, const Tensor& src) {
  constexpr const char* kAdvice = ". Use blit.copy_, which takes any dtypes and layouts";
  check_tensor(op, {"dst", dst});
  check_tensor(op, {"src", src});
  check_readable(op, {"dst", dst}, {"src", src});
  BLIT_CHECK(op, dst.scalar_type() == src.scalar_type(), "dst is ", dtype_text(dst.scalar_type()),
             ", but src is ", dtype_text(src.scalar_type()), kAdvice);
  BLIT_SYM_CHECK(op, dst.sym_numel().sym_eq(src.sym_numel()), "dst has ", dst.sym_numel(),
                 " elements, but src has ", src.sym_numel(), kAdvice);
  BLIT_CHECK(op, (Conversion{element_of(dst), element_of(src)}.moves_bits()),
             "dst and src differ in their conjugate or negative bit", kAdvice);
  BLIT_CHECK(op, lie_alike(dst, src),
             "dst and src must be contiguous, or dense with equal shape and strides, but dst is ",
             shape_text(dst), " with strides ", dst.sym_strides(), " and src is ", shape_text(src),
             " with strides ", src.sym_strides(), kAdvice);
}

void copy_(const Tensor& dst, const Tensor& src, bool non_blocking, const OptionalTensor& staging) {
  broadcast_copy({"copy_", dst, src, staging}, non_blocking);
}

void copy_flat_(const Tensor& dst, const Tensor& src, const OptionalTensor& staging,
                std::optional<c10::SymInt> count, bool non_blocking) {
  constexpr Op kOp = "copy_flat_";
  const CopyArguments arguments(kOp, dst, src, staging);
  const c10::SymInt wanted = count ? *std::move(count) : src.sym_numel();
  BLIT_SYM_CHECK(kOp, wanted.sym_ge(0), "count is ", wanted, ", which is negative");
  for (const Argument& side : {arguments.src, arguments.dst}) {
    BLIT_SYM_CHECK(kOp, wanted.sym_le(side->sym_numel()), "count is ", wanted, ", but ", side,
                   " has ", side->sym_numel(), " elements");
  }
  if (dst.is_meta()) return;
  const int64_t elements = wanted.expect_int();
  arguments.copy(elements > 0, non_blocking, [&] {
    return Pair{trimmed(arguments.written(), elements),
                trimmed(layout_to_read(kOp, arguments.src), elements), elements};
  });
}

void copy_tile_(const Tensor& dst, const Tensor& src, c10::SymInt rows, c10::SymInt cols,
                const OptionalTensor& staging, bool non_blocking) {
  constexpr Op kOp = "copy_tile_";
  const CopyArguments arguments(kOp, dst, src, staging);
  BLIT_SYM_CHECK(kOp, rows.sym_ge(0) & cols.sym_ge(0), "the tile is ", rows, " x ", cols,
                 ", but a size cannot be negative");
  check_holds_tile(kOp, arguments.dst, rows, cols);
  check_holds_tile(kOp, arguments.src, rows, cols);
  if (dst.is_meta()) return;
  const int64_t height = rows.expect_int();
  const int64_t width = cols.expect_int();
  arguments.copy(height > 0 && width > 0, non_blocking, [&] {
    return Pair{tile_of(dst, arguments.written(), height, width),
                tile_of(src, layout_to_read(kOp, arguments.src), height, width), height * width};
  });
}

void peer_copy_(const Tensor& dst, const Tensor& src, bool non_blocking) {
  constexpr Op kOp = "peer_copy_";
  check_raw_transfer(kOp, dst, src);
  if (dst.is_meta() || dst.numel() == 0) return;
  const auto bytes = static_cast<int64_t>(dst.nbytes());
  const Pair pair{Layout::contiguous(layout_to_write(kOp, {"dst", dst}).data, {}, bytes),
                  Layout::contiguous(layout_to_read(kOp, {"src", src}).data, {}, bytes), bytes};
  Call::run(kOp, [&](Call& call) {
    run_transfer(call.executor(), call.transfer(dst, src, pair, non_blocking, TransferKind::Raw));
  });
}

Tensor empty_pinned_like(const Tensor& src, at::TensorOptions options,
                         std::optional<at::MemoryFormat> memory_format) {
#ifdef BLIT_WITH_CUDA
  if (at::hasCUDA()) {
    Tensor result = at::empty_like(src, options, memory_format);
    pin_new_storage(result.storage(), is_made_in_a_loop(result.storage()));
    return result;
  }
#endif
  return at::empty_like(src, options.pinned_memory(true), memory_format);  // Which says why not.
}

Tensor to_copy(const Tensor& src, std::optional<at::Device> device,
               std::optional<at::ScalarType> dtype, bool non_blocking,
               std::optional<at::MemoryFormat> memory_format, bool pin_memory) {
  constexpr Op kOp = "to_copy";
  check_tensor(kOp, {"src", src});
  const at::Device target = device.value_or(src.device());
  check_result_device(kOp, target);
  check_cast(kOp, dtype.value_or(src.scalar_type()), src.scalar_type());
  BLIT_CHECK(kOp, !pin_memory || !target.is_cuda(), "pin_memory needs a CPU result, but it is on ",
             target);
  const at::TensorOptions options =
      src.options().device(target).dtype(dtype.value_or(src.scalar_type()));
  Tensor result =
      pin_memory && target.is_cpu()
          ? empty_pinned_like(src, options, memory_format)
          : at::empty_like(src,
                           options.pinned_memory(target.is_cpu() && non_blocking && src.is_cuda()),
                           memory_format);
  broadcast_copy({kOp, result, src}, non_blocking);
  return result;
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
  const c10::SymInt count = values[3].isNone() ? src.sym_numel() : values[3].toSymInt();
  Tensor flat = src.flatten().slice_symint(0, 0, count);
  if (!has_derivative(dst, src)) return;
  if (!TORCH_GUARD_OR_FALSE(count.sym_eq(dst.sym_numel()))) {
    flat = at::cat({widened(flat, dst), widened(dst, dst).flatten().slice_symint(0, count)});
  }
  record_assignment(dst, shaped_like(flat, dst));
}

void derive_copy_tile(Values values) {
  const c10::SymInt rows = values[2].toSymInt();
  const c10::SymInt cols = values[3].toSymInt();
  const auto tile = [&](const Tensor& side) {
    return side.dim() == 1 ? side.slice_symint(0, 0, rows * cols)
                           : side.slice_symint(0, 0, rows).slice_symint(1, 0, cols);
  };
  const Tensor dst = tile(values[0].toTensor());
  record_assignment(dst, shaped_like(tile(values[1].toTensor()), dst));
}

TORCH_LIBRARY_FRAGMENT(blit, m) {
  define<copy_>(
      m,
      "copy_(Tensor(a!) dst, Tensor src, bool non_blocking=False, Tensor(b!)? staging=None) -> ()",
      {derive_copy, addressing::kBroadcast});
  define<copy_flat_>(m,
                     "copy_flat_(Tensor(a!) dst, Tensor src, Tensor(b!)? staging=None, *, SymInt? "
                     "count=None, bool non_blocking=False) -> ()",
                     {derive_copy_flat, addressing::kPrefix});
  define<copy_tile_>(m,
                     "copy_tile_(Tensor(a!) dst, Tensor src, SymInt rows, SymInt cols, Tensor(b!)? "
                     "staging=None, *, bool non_blocking=False) -> ()",
                     {derive_copy_tile, addressing::kTile});
  define<peer_copy_>(m, "peer_copy_(Tensor(a!) dst, Tensor src, *, bool non_blocking=False) -> ()",
                     {derive_peer_copy, addressing::kRaw});
  define<to_copy>(
      m,
      "to_copy(Tensor src, Device? device=None, ScalarType? dtype=None, *, bool "
      "non_blocking=False, MemoryFormat? memory_format=None, bool pin_memory=False) -> Tensor",
      {derive_to_copy, addressing::kResult});
}

}  // namespace
}  // namespace blit::ops

namespace torch_blit {

void copy_(const at::Tensor& dst, const at::Tensor& src, bool non_blocking,
           const std::optional<at::Tensor>& staging) {
  blit::ops::dispatch<blit::ops::copy_>(dst, src, non_blocking, staging);
}

void copy_flat_(const at::Tensor& dst, const at::Tensor& src,
                const std::optional<at::Tensor>& staging, std::optional<c10::SymInt> count,
                bool non_blocking) {
  blit::ops::dispatch<blit::ops::copy_flat_>(dst, src, staging, count, non_blocking);
}

void copy_tile_(const at::Tensor& dst, const at::Tensor& src, c10::SymInt rows, c10::SymInt cols,
                const std::optional<at::Tensor>& staging, bool non_blocking) {
  blit::ops::dispatch<blit::ops::copy_tile_>(dst, src, rows, cols, staging, non_blocking);
}

void peer_copy_(const at::Tensor& dst, const at::Tensor& src, bool non_blocking) {
  blit::ops::dispatch<blit::ops::peer_copy_>(dst, src, non_blocking);
}

at::Tensor to_copy(const at::Tensor& src, std::optional<at::Device> device,
                   std::optional<at::ScalarType> dtype, bool non_blocking,
                   std::optional<at::MemoryFormat> memory_format, bool pin_memory) {
  return blit::ops::dispatch<blit::ops::to_copy>(src, device, dtype, non_blocking, memory_format,
                                                 pin_memory)
      .back()
      .toTensor();
}

}  // namespace torch_blit
