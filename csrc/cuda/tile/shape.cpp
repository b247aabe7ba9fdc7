#include "csrc/cuda/tile/shape.h"

namespace blit::cuda {
namespace {

PlanSide sorted(PlanSide side) {
  for (int axis = 0; axis < side.plan.axes.size(); ++axis) side.order.push_back(axis);
  const auto key = [&](int axis) {
    return std::pair(static_cast<uint64_t>(side.stride(axis) - 1), axis);
  };
  std::sort(side.order.begin(), side.order.end(), [&](int a, int b) { return key(a) < key(b); });
  return side;
}

// `continues(axis, run_bytes)` says whether an axis may join the run.
template <class Continues>
Footprint footprint(const PlanSide& side, const TileShape& shape, const Continues& continues) {
  Footprint result{
      .run_axes = {}, .outer_axes = {}, .run_bytes = side.width, .start_bits = side.origin};
  for (const int axis : side.order) {
    const int64_t stride = side.stride(axis);
    const int extent = shape.extent(axis);
    if (extent < side.plan.axes[axis].size) result.start_bits |= stride * shape.steps[axis];
    if (extent == 1 || stride == 0) continue;
    if (result.outer_axes.empty() && continues(axis, result)) {
      result.run_axes.push_back(axis);
      result.run_bytes += (extent - 1) * stride;
    } else {
      result.outer_axes.push_back(axis);
      result.runs *= extent;
      result.start_bits |= stride;
    }
  }
  return result;
}

}  // namespace

PlanSide PlanSide::dst(const Plan& plan) {
  return sorted({plan, plan.dst, plan.dst_width(), &JointAxis::dst_stride, {}});
}

PlanSide PlanSide::src(const Plan& plan) {
  return sorted({plan, plan.src, plan.src_width(), &JointAxis::src_stride, {}});
}

int64_t PlanSide::span_bytes() const {
  int64_t bytes = width;
  for (const int axis : order) bytes += (plan.axes[axis].size - 1) * stride(axis);
  return bytes;
}

Footprint Footprint::written(const PlanSide& side, const TileShape& shape) {
  return footprint(side, shape, [&](int axis, const Footprint& so_far) {
    // An axis that is cut ends the run, since the last tile along it is shorter.
    const auto is_whole = [&](int inner) {
      return shape.steps[inner] == side.plan.axes[inner].size;
    };
    return side.stride(axis) == so_far.run_bytes &&
           (so_far.run_axes.empty() || is_whole(so_far.run_axes.back()));
  });
}

Footprint Footprint::read(const PlanSide& side, const TileShape& shape) {
  return footprint(side, shape, [&](int axis, const Footprint& so_far) {
    return side.stride(axis) - so_far.run_bytes < kSectorBytes;
  });
}

SharedLayout::SharedLayout(const PlanSide& side, const TileShape& shape, const Footprint& footprint)
    : bytes(footprint.run_bytes) {
  for (int axis = 0; axis < shape.steps.size(); ++axis) strides.push_back(0);
  for (const int axis : footprint.run_axes) strides[axis] = side.stride(axis);
  // Enough that no two runs share a vector, nor a run and the buffer's ends.
  const int slack = footprint.start_bits % kVectorBytes == 0
                        ? 0
                        : kVectorBytes - alignment_of(footprint.start_bits | bytes, kVectorBytes);
  for (const int axis : footprint.outer_axes) {
    strides[axis] = bytes + slack + ((side.stride(axis) - bytes - slack) & (kVectorBytes - 1));
    bytes += (shape.extent(axis) - 1) * strides[axis];
  }
  bytes = round_up<int64_t>(bytes + slack, kLineBytes);
}

}  // namespace blit::cuda
