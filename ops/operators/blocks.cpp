#include "csrc/indexed/blocks.h"

#include <set>

#include <ATen/ops/where.h>
#include "csrc/indexed/index_set.h"
#include "ops/arguments/indices.h"
#include "ops/arguments/layouts.h"
#include "ops/dispatch/operator.h"

namespace blit::ops {
namespace {

constexpr Op kOp = "copy_blocks_";
constexpr Element kIndex{DType::Long};

int64_t axis_of(const Argument& cache, int64_t dim) {
  BLIT_CHECK(kOp, -cache->dim() <= dim && dim < cache->dim(), "dim is ", dim, ", but ", cache,
             " is ", shape_text(cache.tensor));
  return dim < 0 ? dim + cache->dim() : dim;
}

c10::SymDimVector block_shape(const Argument& cache, int64_t dim) {
  c10::SymDimVector shape(cache->sym_sizes().begin(), cache->sym_sizes().end());
  shape.erase(shape.begin() + axis_of(cache, dim));
  return shape;
}

void check_layer(const Argument& dst, const Argument& src, int64_t dim, bool cast) {
  check_tensor(kOp, dst);
  check_tensor(kOp, src);
  BLIT_CHECK(kOp, cast || dst->dtype() == src->dtype(), dst, " is ", dtype_text(dst->scalar_type()),
             ", but ", src, " is ", dtype_text(src->scalar_type()), ". Pass cast=True to convert");
  check_copy(kOp, dst, src);
  const c10::SymDimVector to = block_shape(dst, dim);
  const c10::SymDimVector from = block_shape(src, dim);
  const auto equal = [](const c10::SymInt& a, const c10::SymInt& b) {
    return a.sym_eq(b).expect_true(__FILE__, __LINE__);
  };
  BLIT_CHECK(kOp, std::equal(to.begin(), to.end(), from.begin(), from.end(), equal),
             "the blocks of ", dst, ", which is ", shape_text(dst.tensor),
             ", differ from those of ", src, ", which is ", shape_text(src.tensor),
             ". All axes but dim, which is ", dim, ", must match");
}

BlockSide side_of(const Argument& cache, const Layout& whole, int64_t dim, Site site) {
  const int64_t axis = axis_of(cache, dim);
  const auto axis_at = [&](int64_t i) {
    return Axis{cache->size(i), cache->size(i) > 1 ? cache->stride(i) * whole.element.width() : 0};
  };
  BlockSide side{{whole.data, whole.element, {}}, axis_at(axis), site};
  for (int64_t i = cache->dim() - 1; i >= 0; --i) {
    if (i != axis) side.block.add_outer_axis(cache->size(i), axis_at(i).stride);
  }
  return side;
}

// Against the cache with the fewest blocks.
void check_range(const Argument& index, std::span<const int64_t> values, const ListArgument& list,
                 int64_t dim) {
  const at::TensorList caches = list.tensors;
  const auto* const fewest =
      std::min_element(caches.begin(), caches.end(),
                       [&](const Tensor& a, const Tensor& b) { return a.size(dim) < b.size(dim); });
  if (fewest == caches.end()) return;
  const int64_t blocks = fewest->size(dim);
  if (const std::optional<InvalidKey> invalid = find_invalid(values, blocks)) {
    raise_invalid(kOp, index, *invalid,
                  c10::str(list[fewest - caches.begin()], " has ", blocks, " blocks"));
  }
}

void drop_repeats(std::span<int64_t> dst_indices, std::span<const int64_t> src_indices,
                  bool skip_invalid) {
  IndexSet written(dst_indices.size());
  for (int64_t i = 0; i < std::ssize(dst_indices); ++i) {
    const int64_t index = dst_indices[i];
    if (index < 0 || src_indices[i] < 0 || written.insert(index))
      continue;  // Padding is no repeat.
    TORCH_CHECK_INDEX(skip_invalid, "blit.", kOp, ": dst_index[", i, "] is ", index,
                      ", which repeats dst_index[",
                      std::ranges::find(dst_indices, index) - dst_indices.begin(), "]");
    dst_indices[i] = -1;  // Two threads must not write one block.
  }
}

std::vector<Layer> locate_layers(Call& call, const ListArgument& dsts, const ListArgument& srcs,
                                 int64_t dim) {
  std::vector<Layer> layers;
  layers.reserve(dsts.size());
  for (int64_t i = 0; i < dsts.size(); ++i) {
    const Argument dst = dsts[i];
    const Argument src = srcs[i];
    if (dst->is_meta() || dst->numel() == 0 || src->numel() == 0) continue;
    const Layout to = layout_to_write(kOp, dst);
    const Layout from = layout_to_read(kOp, src);
    check_distinct_elements(kOp, dst, to);
    layers.push_back({side_of(dst, to, dim, call.site_of(dst.tensor, to.span(), src.tensor)),
                      side_of(src, from, dim, call.site_of(src.tensor, from.span(), dst.tensor))});
  }
  return layers;
}

void check_index_pair(const Argument& dst_index, const Argument& src_index,
                      const ListArgument& dsts, const ListArgument& srcs) {
  for (const Argument& index : {dst_index, src_index}) {
    check_index_tensor(kOp, index);
    const auto is_there = [&](const Tensor& cache) { return cache.device() == index->device(); };
    BLIT_CHECK(kOp,
               index->is_cpu() || dsts.size() == 0 || dsts[0]->is_meta() ||
                   std::ranges::any_of(dsts.tensors, is_there) ||
                   std::ranges::any_of(srcs.tensors, is_there),
               index, " is on ", index->device(),
               ", which takes no part in the copy. Put it on the CPU, or with the blocks");
    for (int64_t i = 0; i < dsts.size(); ++i) check_readable(kOp, dsts[i], index);
  }
  BLIT_SYM_CHECK(kOp, dst_index->sym_numel().sym_eq(src_index->sym_numel()), "dst_index has ",
                 dst_index->sym_numel(), " entries, but src_index has ", src_index->sym_numel());
}

void copy_blocks_(at::TensorList dst_tensors, at::TensorList src_tensors, const Tensor& dst_tensor,
                  const Tensor& src_tensor, int64_t dim, bool cast, bool non_blocking,
                  bool skip_invalid) {
  const ListArgument dsts{"dsts", dst_tensors};
  const ListArgument srcs{"srcs", src_tensors};
  const Argument dst_index{"dst_index", dst_tensor};
  const Argument src_index{"src_index", src_tensor};
  check_same_length(kOp, dsts, srcs);
  for (int64_t i = 0; i < dsts.size(); ++i) {
    check_layer(dsts[i], srcs[i], dim, cast);
    prepare_to_write(dst_tensors[i]);
  }
  check_index_pair(dst_index, src_index, dsts, srcs);
  const auto is_meta = [](const Tensor& tensor) { return tensor.is_meta(); };
  if (std::ranges::all_of(dsts.tensors, is_meta) || dst_tensor.numel() == 0) return;

  Call::run(kOp, [&](Call& call) {
    const std::vector<Layer> layers = locate_layers(call, dsts, srcs, dim);
    std::set<int> devices;
    for (const Layer& layer : layers) {
      check_capture(call.executor(), layer.dst.site, layer.src.site, non_blocking);
      add_index_devices(call.executor(), layer, devices);
    }

    // The indices may lie in a cache, so all their copies are made before anything is written.
    const int64_t entries = dst_tensor.numel();
    BlockIndices indices{entries, {}};
    std::vector<int64_t> on_host;
    if (!skip_invalid || devices.contains(kHost) || (dst_tensor.is_cpu() && src_tensor.is_cpu())) {
      on_host.resize(2 * entries);
      const std::span<int64_t> to(on_host.data(), entries);
      const std::span<int64_t> from(on_host.data() + entries, entries);
      read_indices(kOp, call, dst_index, to);
      read_indices(kOp, call, src_index, from);
      if (!skip_invalid) {
        check_range(dst_index, to, dsts, dim);
        check_range(src_index, from, srcs, dim);
      }
      drop_repeats(to, from, skip_invalid);
      indices.by_device[kHost] = address_of(on_host.data());
      devices.erase(kHost);
    }
    const int64_t bytes = entries * kIndex.width();
    for (const int device : devices) {
      const Address both = indices.by_device[device] =
          call.runtime().allocate(Site::gpu(device), 2 * bytes);
      if (on_host.empty()) {
        pack_into(kOp, call, dst_index, kIndex, device, both);
        pack_into(kOp, call, src_index, kIndex, device, both + bytes);
      } else {
        upload_now(call.executor(), device, both, address_of(on_host.data()), 2 * bytes);
      }
    }
    copy_blocks(call.executor(), layers, indices, non_blocking);
  });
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

TORCH_LIBRARY_FRAGMENT(blit, m) {
  define<copy_blocks_>(
      m,
      "copy_blocks_(Tensor(a!)[] dsts, Tensor[] srcs, Tensor dst_index, Tensor src_index, *, int "
      "dim, bool cast=False, bool non_blocking=False, bool skip_invalid=False) -> ()",
      {derive_copy_blocks, addressing::kBlocks});
}

}  // namespace
}  // namespace blit::ops

namespace torch_blit {

void copy_blocks_(at::TensorList dsts, at::TensorList srcs, const at::Tensor& dst_index,
                  const at::Tensor& src_index, int64_t dim, bool cast, bool non_blocking,
                  bool skip_invalid) {
  blit::ops::dispatch<blit::ops::copy_blocks_>(dsts, srcs, dst_index, src_index, dim, cast,
                                               non_blocking, skip_invalid);
}

}  // namespace torch_blit
