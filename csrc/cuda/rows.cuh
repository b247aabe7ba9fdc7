// The Dense and Rows walks. Each row is cut into vectors that are aligned in the destination; the
// source may have any alignment or stride.
#pragma once

#include "csrc/cuda/actions.cuh"
#include "csrc/cuda/index_map.cuh"

namespace blit::cuda {

struct RowGeometry {
  uint32_t slots;  // Vectors in all, counting those that hang over a row's end.
  Divisor<uint32_t> slots_per_row;
  int run;
  int alignment_mask;  // A row's slots start at its address with these bits cleared.
  int64_t src_stride;
  IndexMap rows;
};

// Short rows in the destination's order would read scattered scraps of the source, which DRAM
// serves slowly. Neighbouring threads get neighbouring rows of both sides instead.
inline JointAxes grouped_rows(const Plan& plan, const Tuning& tuning) {
  JointAxes rest = axes_between(plan.axes, 1, plan.axes.size());
  if (!plan.reads_source() || rest.size() < 2) return rest;
  JointAxes ordered;
  const auto claim = [&](int64_t JointAxis::*side, int64_t wanted_bytes) {
    int64_t bytes = plan.axes[0].size * (plan.axes[0].*side);
    while (bytes > 0 && bytes < wanted_bytes) {
      const JointAxis* next = std::find_if(
          rest.begin(), rest.end(), [&](const JointAxis& axis) { return axis.*side == bytes; });
      if (next == rest.end()) return;
      const int index = static_cast<int>(next - rest.begin());
      ordered.push_back(take_part(rest, index, ceil_div(wanted_bytes, bytes)));
      bytes *= ordered.back().size;
    }
  };
  claim(&JointAxis::dst_stride, tuning.row_group_dst_bytes);
  claim(&JointAxis::src_stride, tuning.row_group_src_bytes);
  for (const JointAxis& axis : rest) ordered.push_back(axis);
  return ordered;
}

inline RowGeometry row_geometry(const Plan& plan, int lanes, const Tuning& tuning) {
  const int width = plan.dst_element.width();
  const int64_t run = plan.axes[0].size;
  const int64_t vector_bytes = int64_t{lanes} * width;
  const int64_t alignment = run * width >= tuning.long_row_bytes
                                ? std::max(tuning.line_bytes, vector_bytes)
                                : vector_bytes;
  const int64_t bits = dst_alignment_bits(plan, 0, 1) | alignment;
  const int64_t longest_lead = alignment - (bits & -bits);
  const int64_t slots_per_row = round_up(longest_lead + run * width, alignment) / vector_bytes;
  return {static_cast<uint32_t>(slots_per_row * (plan.count / run)),
          Divisor<uint32_t>(slots_per_row),
          static_cast<int>(run),
          static_cast<int>(alignment - 1),
          plan.axes[0].src_stride,
          IndexMap({plan.dst, plan.src}, grouped_rows(plan, tuning))};
}

// Finds lane 0 of each of this thread's vectors.
template <int Width, int Lanes, int Count>
BLIT_DEVICE void locate_slots(const RowGeometry& geometry, Place (&places)[Count],
                              Window (&windows)[Count]) {
  uint32_t rows[Count];
  bool exists[Count];
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    rows[k] = (blockIdx.x * Count + k) * blockDim.x + threadIdx.x;
    exists[k] = rows[k] < geometry.slots;
    windows[k].first = static_cast<int>(geometry.slots_per_row.split(rows[k])) * Lanes;
  }
  geometry.rows.locate(rows, places);
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    const int lead = (static_cast<int>(places[k].dst) & geometry.alignment_mask) / Width;
    windows[k] = {exists[k] ? windows[k].first - lead : geometry.run, geometry.run};
    places[k].dst += int64_t{windows[k].first} * Width;
    places[k].src += windows[k].first * geometry.src_stride;
  }
}

template <class Action>
struct RowShape {
  static constexpr int kLanes = kVectorBytes / std::max(Action::kDst, Action::kSrc);
  // A widening cast loads little at a time, so it needs more loads in flight.
  static constexpr int kVectors = Action::kSrc > 0 && Action::kSrc < Action::kDst ? 4 : 2;
};

template <class Action, int Count = RowShape<Action>::kVectors>
__global__ void rows_kernel(const __grid_constant__ RowGeometry geometry, Action action) {
  constexpr int kLanes = RowShape<Action>::kLanes;
  Place places[Count];
  Window windows[Count];
  locate_slots<Action::kDst, kLanes>(geometry, places, windows);

  Pack<Action::kDst, kLanes> out[Count];
  if constexpr (Action::kSrc == 0) {
    action.prepare();
    action.generate(out,
                    [&](int k, int lane) { return places[k].src + lane * geometry.src_stride; });
  } else {
    Fetch<Action::kSrc, kLanes> fetches[Count];
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k)
      fetches[k].start(places[k].src, windows[k], geometry.src_stride);
    action.prepare();
    Pack<Action::kSrc, kLanes> in[Count];
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) in[k] = fetches[k].finish();
    action.convert(out, in);
  }
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) store_window(places[k].dst, windows[k], out[k]);
}

template <class Action, int Count = RowShape<Action>::kVectors>
void launch_rows(const Plan& plan, const Action& action, const Launcher& launcher) {
  const RowGeometry geometry = row_geometry(plan, RowShape<Action>::kLanes, launcher.tuning);
  const int64_t threads = launcher.tuning.row_threads;
  launch(rows_kernel<Action, Count>, ceil_div<int64_t>(geometry.slots, threads * Count), threads, 0,
         launcher, geometry, action);
}

}  // namespace blit::cuda
