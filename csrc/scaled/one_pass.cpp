// Which quantizations fit the kernel of csrc/cuda/scaled/quantize.cuh.
#include "csrc/scaled/quantize.h"

namespace blit {
namespace {

using BlockAxis = BlockQuantization::Axis;
using BlockAxes = InlineVector<BlockAxis, kMaxRank>;

constexpr int64_t kMaxSize = int64_t{1} << 30;

// Into one axis, if the outer one goes on where the inner ends, in every tensor.
bool merge(BlockAxis& inner, const BlockAxis& outer) {
  const bool is_one_block = inner.extent == inner.size;
  const bool blocks_go_on = outer.extent == 1 && inner.size % inner.extent == 0 &&
                            outer.scale_stride == inner.size / inner.extent * inner.scale_stride;
  if (!(is_one_block || blocks_go_on) || inner.size > kMaxSize / outer.size) return false;
  for (const auto stride :
       {&BlockAxis::src_stride, &BlockAxis::dst_stride, &BlockAxis::twin_stride}) {
    if (!Layout::continues({inner.size, inner.*stride}, outer.*stride)) return false;
  }
  if (is_one_block) {
    inner.extent *= outer.extent;
    inner.scale_stride = outer.scale_stride;
  }
  inner.size *= outer.size;
  return true;
}

// In the source's order, but for a second axis inside the blocks, which follows the first.
BlockAxes merged_axes(const Quantizing& work, bool with_twin) {
  BlockAxes all;
  for (int i = 0; i < work.src.axes.size(); ++i) {
    all.push_back({work.src.axes[i].size, work.extents[i], work.src.axes[i].stride,
                   work.dst.axes[i].stride, work.scale.axes[i].stride,
                   with_twin ? work.twin.value().axes[i].stride : 0});
  }
  std::ranges::sort(all, {}, &BlockAxis::src_stride);
  BlockAxes axes;
  for (const BlockAxis& axis : all) {
    if (axes.empty() || !merge(axes.back(), axis)) axes.push_back(axis);
  }
  for (int i = 2; i < axes.size(); ++i) {
    if (axes[i].extent > 1) axes.insert(1, axes.take(i));
  }
  while (axes.size() < 2) axes.push_back({1, 1, 0, 0, 0, 0});
  return axes;
}

// What every run of a tensor is aligned to, if a run is that axis.
int64_t alignment_bits(Address origin, const BlockAxes& axes, int64_t BlockAxis::*stride, int run) {
  for (int i = 0; i < axes.size(); ++i) {
    const int64_t cuts = axes[i].size | (i == 0 && axes[i].extent == 1 ? 0 : axes[i].extent);
    origin |= (i == run ? cuts : 1) * axes[i].*stride;
  }
  return origin;
}

std::optional<BlockQuantization> try_one_pass(const Quantizing& work, bool with_twin) {
  const BlockAxes axes = merged_axes(work, with_twin);
  const int width = work.src.element.width();
  const int lanes = kMaxWidth / width;
  const int64_t dst_bits = alignment_bits(work.dst.data, axes, &BlockAxis::dst_stride, 0);
  if (axes.size() > BlockQuantization::kMaxAxes || axes[0].src_stride != width ||
      axes[0].dst_stride != 1 ||
      alignment_bits(work.src.data, axes, &BlockAxis::src_stride, 0) % kMaxWidth != 0 ||
      dst_bits % lanes != 0 ||
      axes[0].extent / lanes > BlockQuantization::kMaxVectors / axes[1].extent) {
    return std::nullopt;
  }
  if (axes[0].extent == 1 && (with_twin || axes[1].extent > BlockQuantization::kMaxColumnExtent))
    return std::nullopt;
  const Address twin = with_twin ? work.twin.value().data : 0;
  if (with_twin &&
      (axes[1].twin_stride != 1 ||
       alignment_bits(twin, axes, &BlockAxis::twin_stride, 1) % BlockQuantization::kTwinRows != 0))
    return std::nullopt;

  BlockQuantization pass{work.src.data,
                         work.dst.data,
                         work.scale.data,
                         twin,
                         work.src.element.dtype,
                         work.dst.element.dtype,
                         work.rule(),
                         work.ceiling(),
                         dst_bits / lanes % 2 == 0,
                         {}};
  int64_t blocks = 1;
  for (const BlockAxis& axis : axes) {
    blocks *= ceil_div(axis.size, axis.extent);
    if (blocks > kMaxSize || axis.size > kMaxSize || (pass.axes.size() >= 2 && axis.extent > 1))
      return std::nullopt;
    pass.axes.push_back(axis);
  }
  return pass;
}

}  // namespace

std::optional<BlockQuantization> as_one_pass(const Quantizing& work) {
  const DType from = work.src.element.dtype;
  if (width_of(from) == 1 || is_integer(from) || work.src.element.neg || work.dst.element.neg ||
      work.scale.element.neg || !work.scale.is_aligned())
    return std::nullopt;
  if (work.twin && !work.twin->element.neg) {
    if (std::optional<BlockQuantization> pass = try_one_pass(work, true)) return pass;
  }
  return try_one_pass(work, false);
}

}  // namespace blit
