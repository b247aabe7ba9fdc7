// Chooses among the walks.
#include "csrc/cpu/walks.h"

namespace blit::cpu {
namespace {

constexpr int kNoAxis = -1;
constexpr int64_t kMinSequenceRow = 32;
constexpr int64_t kMinUniformRowBytes = 8;  // Unless they adjoin.
constexpr int64_t kMaxUniformRowBytes = 4096;
constexpr int64_t kShortCastRowBytes = 1024;  // Streaming these does not repay a cast for each.

// The axis along which cells are adjacent in the source, if that makes this a transposition.
int find_src_axis(const Work& work, const Grid& grid) {
  const Plan& plan = work.plan;
  const bool can_transpose =
      plan.action == Action::Swap ? work.row_action.keeps_bits() : plan.reads_source();
  if (!can_transpose || plan.action == Action::Add || plan.count < work.tuning.min_tile_count ||
      grid.axes[0].dst_stride != grid.length * work.dst_width) {
    return kNoAxis;
  }
  for (int i = 1; i < grid.axes.size(); ++i) {
    if (grid.axes[i].src_stride == grid.length * work.src_width) return i;
  }
  return kNoAxis;
}

// The same for single elements that lie a small step apart in the source, if they are many.
int find_stepped_src_axis(const Work& work, const Grid& grid) {
  constexpr int64_t kMaxStepBytes = 16;
  const JointAxis inner = grid.axes[0];
  const bool pays = work.stream || (work.prefetch && work.src_width < 4);
  if (!work.copies() || !pays || grid.length != 1 || inner.dst_stride != work.dst_width ||
      inner.src_stride <= kLineBytes)
    return kNoAxis;
  for (int i = 1; i < grid.axes.size(); ++i) {
    const int64_t step = grid.axes[i].src_stride;
    if (step >= 2 * work.src_width && step <= kMaxStepBytes) return i;
  }
  return kNoAxis;
}

// Whether the rows each hold one value, and are too short to repay a call of their own.
bool has_short_uniform_rows(const Work& work, const JointAxes& axes) {
  const JointAxis row = axes[0];
  if (axes.size() == 1 || row.dst_stride != work.dst_width) return false;
  const int64_t bytes = row.size * work.dst_width;
  const bool adjoin = axes[1].dst_stride == bytes && axes[1].src_stride == work.src_width &&
                      axes[1].size >= kBundle;
  if ((bytes < kMinUniformRowBytes && !adjoin) || bytes > kMaxUniformRowBytes) return false;
  // Only a call of its own streams a row that ends inside a cache line.
  const bool ragged_stream =
      work.stream && (work.plan.dst | bytes | axes[1].dst_stride) % kLineBytes != 0;
  switch (work.plan.action) {
    case Action::Fill: return !work.stream && is_long_row(work, row.size);
    case Action::Copy:
      return row.src_stride == 0 && !(ragged_stream && work.row_action.is_row(row));
    case Action::Cast: return row.src_stride == 0 && !(ragged_stream && bytes > kShortCastRowBytes);
    default: return false;
  }
}

// Whether rows that could take a call each are quicker as cells. In the cache, the call would take
// as long as the copy. A row that is broadcast is cast only once, and then copied.
bool cells_pay(const Work& work, const Grid& grid) {
  if (grid.length > RowAction::kMaxCell) return false;
  if (work.plan.action != Action::Cast) return work.plan.action == Action::Copy && !work.prefetch;
  if (grid.axes[0].src_stride == 0) return !work.stream;
  return !work.prefetch && work.row_action.casts_directly(grid.length);
}

// Whether a copy has lines of single elements that are too short to repay a call each. Vectors
// gather close elements, and repay it sooner. Shorter lines still are walked crosswise.
bool has_short_lines(const Work& work, const Grid& grid) {
  constexpr int64_t kLeastElements = 4;
  constexpr int64_t kCloseBytes = 8;
  const JointAxis line = grid.axes[0];
  if (work.plan.action != Action::Copy || grid.length != 1 || grid.axes.size() == 1) return false;
  const bool is_close =
      line.dst_stride == work.dst_width && std::abs(line.src_stride) <= kCloseBytes;
  if (is_close && line.src_stride == -work.src_width) return false;
  return line.size >= kLeastElements &&
         line.size < work.tuning.min_line_elements / (is_close ? 8 : 1);
}

// Whether the first-level cache transposes such lines as well as a tile does. It must keep a line
// of the source for each element, and elements that are a power of two apart share few of its sets.
bool cache_transposes(const Work& work, const Grid& grid) {
  constexpr int64_t kWays = 8;
  constexpr int64_t kWayBytes = 4096;
  constexpr int64_t kPrefetchedStreams = 32;
  constexpr int64_t kCachedBytes = 12 << 20;
  const JointAxis line = grid.axes[0];
  const int64_t next = grid.axes[1].src_stride;
  const int64_t apart = std::clamp(line.src_stride & -line.src_stride, kLineBytes, kWayBytes);
  const bool vectors_pay = work.src_width < 4 && next <= work.src_width;
  // From memory, the processor fetches ahead only in a few streams, and those must be long.
  const bool is_foreseen = line.size <= kPrefetchedStreams && grid.axes[1].size * next >= kWayBytes;
  return !vectors_pay && next <= kLineBytes / 2 && line.size <= kWays * kWayBytes / apart &&
         (is_foreseen || work.plan.count * work.src_width <= kCachedBytes);
}

}  // namespace

// A Plan's own walk is the GPU's, so this starts again from its axes.
const char* choose_and_walk(const Work& work) {
  const auto by_rows = [&](const JointAxes& axes) {
    walk_rows(work, axes);
    return axes.size() == 1 ? "dense" : "rows";
  };
  Grid grid{1, work.plan.axes};
  const auto by_lines = [&] {
    walk_short_lines(work, grid.axes);
    return "lines";
  };
  const auto by_cells = [&] {
    if (has_short_lines(work, grid)) return by_lines();
    walk_cells(work, grid);
    return "cells";
  };
  if (runs_backwards(grid.axes)) {
    if (!work.row_action.is_row(grid.axes[0])) return by_cells();
    if (grid.axes[0].src_stride == 0 || is_long_row(work, grid.axes[0].size))
      return by_rows(grid.axes);
    grid.length = grid.axes.take(0).size;
    return by_cells();
  }
  if (has_short_uniform_rows(work, grid.axes)) {
    walk_uniform_rows(work, grid.axes);
    return "uniform rows";
  }
  const JointAxis inner = grid.axes[0];
  if (work.row_action.is_row(inner)) {
    if (grid.axes.size() == 1) return by_rows(grid.axes);
    if (work.plan.action == Action::Sequence) {
      return inner.size >= kMinSequenceRow ? by_rows(grid.axes) : by_cells();
    }
    if (work.plan.reads_source() && inner.src_stride == 0) return by_rows(grid.axes);
    grid.length = grid.axes.take(0).size;
  }

  const int src_axis = find_src_axis(work, grid);
  if (grid.length > 1 && is_long_row(work, grid.length)) {
    const bool tiles_pay = src_axis != kNoAxis && work.prefetch &&
                           grid.length * work.widest() <= work.tuning.max_tile_cell_bytes;
    if (tiles_pay && walk_tiles(work, grid, src_axis)) return "tile";
    if (cells_pay(work, grid)) return by_cells();
    grid.axes.insert(0, inner);
    return by_rows(grid.axes);
  }
  if (src_axis != kNoAxis && walk_channels(work, grid, src_axis)) return "channels";
  if (src_axis != kNoAxis && walk_matrices(work, grid, src_axis)) return "matrices";
  if (grid.length > 1 && walk_listed(work, grid)) return "listed";
  if (has_short_lines(work, grid) && cache_transposes(work, grid)) return by_lines();
  const int tile_axis = src_axis != kNoAxis ? src_axis : find_stepped_src_axis(work, grid);
  if (tile_axis != kNoAxis && walk_tiles(work, grid, tile_axis)) return "tile";
  return walk_listed(work, grid) ? "listed" : by_cells();
}

}  // namespace blit::cpu
