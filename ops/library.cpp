// The schemas. One may only gain arguments, last and with defaults, or saved models would stop
// loading.
#include "ops/dispatch/define.h"
#include "ops/operators.h"

namespace blit::ops {

TORCH_LIBRARY(blit, m) {
  define<copy_>(
      m,
      "copy_(Tensor(a!) dst, Tensor src, bool non_blocking=False, Tensor(b!)? staging=None) -> ()");
  define<copy_flat_>(m,
                     "copy_flat_(Tensor(a!) dst, Tensor src, Tensor(b!)? staging=None, *, SymInt? "
                     "count=None, bool non_blocking=False) -> ()");
  define<copy_tile_>(m,
                     "copy_tile_(Tensor(a!) dst, Tensor src, SymInt rows, SymInt cols, Tensor(b!)? "
                     "staging=None, *, bool non_blocking=False) -> ()");
  define<peer_copy_>(m, "peer_copy_(Tensor(a!) dst, Tensor src, *, bool non_blocking=False) -> ()");
  define<to_copy>(
      m,
      "to_copy(Tensor src, Device? device=None, ScalarType? dtype=None, *, bool "
      "non_blocking=False, MemoryFormat? memory_format=None, bool pin_memory=False) -> Tensor");
  define<swap_>(m, "swap_(Tensor(a!) a, Tensor(b!) b, *, bool non_blocking=False) -> ()");
  define<fill_tensor_>(m, "fill_.Tensor(Tensor(a!) dst, Tensor value) -> ()");
  define<fill_>(m, "fill_(Tensor(a!) dst, Scalar value) -> ()");
  define<add_tensor_>(m, "add_.Tensor(Tensor(a!) dst, Tensor value) -> ()");
  define<add_>(m, "add_(Tensor(a!) dst, Scalar value) -> ()");
  define<sequence_tensor_>(m,
                           "sequence_.Tensor(Tensor(a!) dst, Tensor start, Scalar step=1) -> ()");
  define<sequence_>(m, "sequence_(Tensor(a!) dst, Scalar start=0, Scalar step=1) -> ()");
  define<set_sparse_>(
      m,
      "set_sparse_(Tensor(a!) dst, Tensor keys, Tensor values, *, bool skip_invalid=False) -> ()");
  define<foreach_copy_>(
      m, "foreach_copy_(Tensor(a!)[] dsts, Tensor[] srcs, *, bool non_blocking=False) -> ()");
  define<foreach_swap_>(
      m, "foreach_swap_(Tensor(a!)[] a, Tensor(b!)[] b, *, bool non_blocking=False) -> ()");
  define<foreach_fill_>(m, "foreach_fill_(Tensor(a!)[] dsts, Scalar value) -> ()");
  define<copy_blocks_>(
      m,
      "copy_blocks_(Tensor(a!)[] dsts, Tensor[] srcs, Tensor dst_index, Tensor src_index, *, int "
      "dim, bool cast=False, bool non_blocking=False, bool skip_invalid=False) -> ()");
}

}  // namespace blit::ops
