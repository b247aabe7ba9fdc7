#include "csrc/cpu/tiling.h"

#include <bit>

namespace blit::cpu {
namespace {

// Takes in the axis that continues this side's memory, if there is one.
bool extend(MatrixSide& side, int64_t JointAxis::*stride, JointAxes& unclaimed) {
  // With a few tiles to a side, a ragged last one no longer matters.
  if (side.count >= 2 * kMaxTileSide) return false;
  for (int i = 0; i < unclaimed.size(); ++i) {
    if (unclaimed[i].*stride != side.count * (side.axes[0].*stride)) continue;
    side.axes.push_back(unclaimed.take(i));
    side.count *= side.axes.back().size;
    return true;
  }
  return false;
}

// The length of nearly equal pieces, `most` or less, that are whole cache lines where possible.
int64_t piece_length(int64_t count, int64_t most, int64_t cell_bytes) {
  most = std::clamp<int64_t>(most, 1, kMaxTileSide);
  if (count <= most) return count;
  const int64_t unit = kLineBytes / std::min(cell_bytes & -cell_bytes, kLineBytes);
  if (most < unit) return most;
  return round_up(ceil_div(count, ceil_div(count, most / unit * unit)), unit);
}

void list_offsets(const MatrixSide& side, int64_t JointAxis::*stride, int64_t first, int64_t count,
                  int64_t* offsets) {
  const JointAxis inner = side.axes[0];
  Cursor cursor(side.axes, 0, 0, first);
  while (count > 0) {
    const int64_t now = std::min(inner.size - cursor.step(0), count);
    const int64_t start = stride == &JointAxis::dst_stride ? cursor.dst() : cursor.src();
    for (int64_t i = 0; i < now; ++i) *offsets++ = start + i * (inner.*stride);
    cursor.advance(now);
    count -= now;
  }
}

}  // namespace

Tiling::Tiling(const Work& work, const Grid& grid, int src_axis, int64_t max_bytes)
    : plan_(work.plan), tiles_(grid.axes) {
  const JointAxis in_src = tiles_.take(src_axis);
  const JointAxis in_dst = tiles_.take(0);
  rows_ = {{in_dst}, in_dst.size, 0};
  columns_ = {{in_src}, in_src.size, 0};
  const auto extend_rows = [&] { return extend(rows_, &JointAxis::dst_stride, tiles_); };
  const auto extend_columns = [&] { return extend(columns_, &JointAxis::src_stride, tiles_); };
  // An axis may continue both sides, and then the shorter one needs it more.
  for (bool growing = true; growing;) {
    growing = rows_.count <= columns_.count ? extend_rows() || extend_columns()
                                            : extend_columns() || extend_rows();
  }

  const Tuning& tuning = work.tuning;
  // Columns that adjoin in the destination are written together.
  const bool adjoin = in_src.dst_stride == rows_.count * in_dst.dst_stride;
  const bool fills_registers =
      std::min(rows_.count, columns_.count) * in_src.src_stride >= kMaxWidth;
  pays_ = fills_registers && rows_.count * columns_.count * grid.length >= tuning.min_tile_count &&
          rows_.count * grid.length * (adjoin ? in_src.size : 1) >= tuning.min_tile_run;

  const int64_t share = plan_.count * work.src_width / tuning.min_tiles;
  const int64_t bytes =
      std::min({std::max(share, tuning.min_tile_bytes), tuning.tile_bytes, max_bytes});
  const int64_t cells = std::max<int64_t>(bytes / in_src.src_stride, 1);
  int64_t side = int64_t{1} << std::bit_width(static_cast<uint64_t>(cells - 1)) / 2;
  // A streamed column that starts inside a cache line has two slow edges, so it is made longer.
  int64_t alignment = plan_.dst;
  for (const JointAxis& axis : columns_.axes) alignment |= axis.dst_stride;
  if (work.stream && alignment % kLineBytes != 0) side *= 2;
  const int64_t most_rows = std::min(std::max(side, cells / columns_.count), cells);
  rows_.per_tile = piece_length(rows_.count, most_rows, in_dst.dst_stride);
  columns_.per_tile = piece_length(columns_.count, cells / rows_.per_tile, in_src.src_stride);

  const JointAxis down = pieces_of({rows_.count, in_dst.dst_stride, 0}, rows_.per_tile);
  const JointAxis across = pieces_of({columns_.count, 0, in_src.src_stride}, columns_.per_tile);
  // The next tile continues the source's rows, whose pages are still in the TLB.
  tiles_.insert(0, across);
  tiles_.insert(1, down);
}

void Tiling::locate(int64_t index, Tile& tile) const {
  const Cursor cursor(tiles_, plan_.dst, plan_.src, index);
  const int64_t first_row = cursor.step(1) * rows_.per_tile;
  const int64_t first_column = cursor.step(0) * columns_.per_tile;
  tile.dst = cursor.dst();
  tile.src = cursor.src();
  tile.rows = std::min(rows_.per_tile, rows_.count - first_row);
  tile.columns = std::min(columns_.per_tile, columns_.count - first_column);
  list_offsets(rows_, &JointAxis::src_stride, first_row, tile.rows, tile.row_offsets);
  list_offsets(columns_, &JointAxis::dst_stride, first_column, tile.columns, tile.column_offsets);
}

}  // namespace blit::cpu
