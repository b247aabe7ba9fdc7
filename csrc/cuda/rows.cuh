// The Dense and Rows walks. Each row is cut into seats, one vector each, that are aligned in the
// destination. The seats at a row's ends hang over it, and store only the lanes that are inside:
//
//   destination   [..ab][cdef][ghij][k...]    a thread takes a few seats
//   source       [.abc][defg][hijk]           cdef is cut out of two aligned loads
//
// The source may have any alignment or stride. runs.cuh has the kernel.
#pragma once

#include "csrc/cuda/runs.cuh"

namespace blit::cuda {

// Short rows in the destination's order would read scattered scraps of the source, which DRAM
// serves slowly. So rows that are neighbours in the source go together.
inline JointAxes grouped_rows(const Plan& plan, const Tuning& tuning) {
  JointAxes rest = axes_between(plan.axes, 1, plan.axes.size());
  if (!plan.reads_source()) return rest;
  JointAxes ordered;
  int64_t bytes = plan.axes[0].size * plan.axes[0].src_stride;
  while (bytes > 0 && bytes < tuning.row_group_bytes) {
    const JointAxis* next = std::find_if(
        rest.begin(), rest.end(), [&](const JointAxis& axis) { return axis.src_stride == bytes; });
    if (next == rest.end()) break;
    const int index = static_cast<int>(next - rest.begin());
    ordered.push_back(take_part(rest, index, ceil_div(tuning.row_group_bytes, bytes)));
    bytes *= ordered.back().size;
  }
  for (const JointAxis& axis : rest) ordered.push_back(axis);
  return ordered;
}

// How each row of a Plan is cut into seats for vectors, counting those that hang over its ends.
struct RowSeats {
  Divisor<uint32_t> per_row;
  int run;
  int alignment_mask;

  RowSeats() = default;
  RowSeats(const Plan& plan, int lanes, const Tuning& tuning)
      : run(static_cast<int>(plan.axes[0].size)) {
    const int64_t width = plan.dst_width();
    const int64_t vector_bytes = lanes * width;
    const bool is_long = run * width >= tuning.long_row_bytes;
    const int64_t alignment = is_long ? std::max(tuning.line_bytes, vector_bytes) : vector_bytes;
    const int64_t bits = dst_alignment_bits(plan, 0, 1) | alignment;
    const int64_t longest_lead = alignment - (bits & -bits);
    per_row = Divisor<uint32_t>(round_up(longest_lead + run * width, alignment) / vector_bytes);
    alignment_mask = static_cast<int>(alignment - 1);
  }

  int64_t in_all(const Plan& plan) const { return per_row.value() * (plan.count / run); }
};

template <class Map = IndexMap>
struct RowGeometry {
  static constexpr bool kAnyGrid = false;
  RowSeats seats;
  uint32_t seat_count;
  int64_t src_stride;
  Map rows;

  RowGeometry() = default;
  RowGeometry(const Plan& plan, int lanes, const Tuning& tuning)
      : seats(plan, lanes, tuning),
        seat_count(seats.in_all(plan)),
        src_stride(plan.axes[0].src_stride),
        rows({plan.dst, plan.src}, grouped_rows(plan, tuning)) {}

  template <int Width, int Lanes, int Count>
  BLIT_DEVICE void locate(uint32_t block, Place (&places)[Count], Window (&windows)[Count]) const {
    uint32_t row[Count];
    uint32_t seat[Count];
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      row[k] = (block * Count + k) * blockDim.x + threadIdx.x;
      const bool exists = row[k] < seat_count;
      seat[k] = seats.per_row.split(row[k]);
      if (!exists) seat[k] = seats.per_row.value();  // Past the end of any row.
    }
    rows.locate(row, places);
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      windows[k] =
          enter_seat<Width, Lanes>(places[k], seat[k], seats.run, seats.alignment_mask, src_stride);
    }
  }
};

template <class Action>
void launch_rows(const Plan& plan, const Action& action, const Launcher& launcher) {
  using Shape = VectorShape<Action>;
  const Tuning& tuning = launcher.tuning;
  const RowGeometry<> geometry(plan, Shape::kLanes, tuning);
  constexpr int64_t kManyElements = 1 << 24;
  const bool widens = Action::kDst == 4 * Action::kSrc && plan.count >= kManyElements;
  const int64_t threads = widens ? tuning.widening_row_threads : tuning.row_threads;
  launch<Start::Early>(vector_kernel<RowGeometry<>, Action>,
                       ceil_div<int64_t>(geometry.seat_count, threads * Shape::kVectors), threads,
                       0, launcher, geometry, action);
}

}  // namespace blit::cuda
