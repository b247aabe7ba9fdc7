// The orders in which the CPU goes through a Plan's memory. kernels.cpp chooses one.
#pragma once

#include "csrc/cpu/cursor.h"
#include "csrc/cpu/kernels.h"
#include "csrc/cpu/row_action.h"
#include "csrc/cpu/tuning.h"

namespace blit::cpu {

// What the threads of one call share.
struct Work {
  const Plan& plan;
  const Loops& loops;
  const Tuning& tuning;
  ParallelFor parallel_for;  // Null if the walk is only to be named.
  RowAction row_action;
  int64_t dst_width;
  int64_t src_width;
  bool stream;
  bool prefetch;

  bool copies() const {
    return plan.action == Action::Copy || plan.action == Action::Cast ||
           plan.action == Action::Convert;
  }
  int64_t widest() const { return std::max(dst_width, src_width); }
  int64_t ahead() const { return prefetch ? tuning.prefetch_bytes : 0; }
  int64_t row_grain() const { return ceil_div(tuning.thread_bytes, widest()); }
  int64_t element_grain() const { return std::min(row_grain(), tuning.thread_elements); }

  // Calls `body(begin, end)` on ranges of the plan's `items`, with `grain` elements to a thread.
  template <class Body>
  void share(int64_t items, int64_t grain, const Body& body) const {
    if (parallel_for == nullptr) return;
    const auto fenced = [&](int64_t begin, int64_t end) {
      body(begin, end);
      if (stream) loops.fence();
    };
    if (plan.count <= grain) return fenced(0, items);
    parallel_for(items, ceil_div(items, ceil_div(plan.count, grain)), fenced);
  }

  // Calls `body(dst, src, along)` on stretches of the first of `axes`, which lie between rows.
  template <class Body>
  void share_rows(const JointAxes& axes, int64_t grain, const Body& body) const {
    const JointAxis rows = axes[0];
    share(count_of(axes), grain, [&](int64_t begin, int64_t end) {
      Cursor cursor(axes, plan.dst, plan.src, begin);
      while (begin < end) {
        const int64_t now = std::min(rows.size - cursor.step(0), end - begin);
        body(cursor.dst(), cursor.src(), JointAxis{now, rows.dst_stride, rows.src_stride});
        cursor.advance(now);
        begin += now;
      }
    });
  }

  // A streamed run that shares a line with its neighbour must read that line. Fetching it early
  // keeps the stores behind it from waiting.
  void prefetch_edges(Address dst, int64_t bytes) const {
    if (!stream) return;
    if (dst % kLineBytes != 0) cpu::prefetch(dst);
    if ((dst + bytes) % kLineBytes != 0) cpu::prefetch(dst + bytes);
  }
};

// A plan as cells: runs of `length` elements, perhaps of one, that are contiguous on both sides.
struct Grid {
  int64_t length;
  JointAxes axes;  // Between cells, by the destination's strides. Never empty.
};

// Returns the name of the walk.
const char* choose_and_walk(const Work& work);

// The first axis is a row.
void walk_rows(const Work& work, const JointAxes& axes);
// The first axis is a row of one value: a Fill's, or one that is broadcast.
void walk_uniform_rows(const Work& work, JointAxes axes);
// Any cells of RowAction::kMaxCell elements or fewer.
void walk_cells(const Work& work, const Grid& grid);
// A Copy in the destination's order, element by element. It needs two axes or more.
void walk_short_lines(const Work& work, JointAxes axes);
// For a destination that is dense over several short axes. Returns false, with nothing done, if
// not.
bool walk_listed(const Work& work, const Grid& grid);
void walk_reshape(const Work& work);

// These three transpose. Cells are adjacent along the first axis in the destination, and along the
// `src_axis` in the source. They return false, with nothing done, if the shape does not suit them.
bool walk_tiles(const Work& work, const Grid& grid, int src_axis);
bool walk_channels(const Work& work, const Grid& grid, int src_axis);
bool walk_matrices(const Work& work, const Grid& grid, int src_axis);

// Whether a run is long enough to take a call of RowAction::on_row() for itself.
bool is_long_row(const Work& work, int64_t length);

}  // namespace blit::cpu
