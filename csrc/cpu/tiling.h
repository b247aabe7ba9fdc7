// How a transposition is cut into tiles.
//
// The axes that continue the destination's contiguous memory are flattened into the rows of a
// matrix, and those that continue the source's into its columns. So a row is contiguous in the
// source and a column in the destination, however short the single axes are.
#pragma once

#include "csrc/cpu/cursor.h"
#include "csrc/cpu/walks.h"

namespace blit::cpu {

constexpr int64_t kMaxTileSide = 512;  // Cells.

// The rows, or the columns, of the matrix.
struct MatrixSide {
  JointAxes axes;
  int64_t count;
  int64_t per_tile;
};

struct Tile {
  Address dst = 0;  // Column i starts at dst + column_offsets[i].
  Address src = 0;  // Row i starts at src + row_offsets[i].
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_offsets[kMaxTileSide];
  int64_t column_offsets[kMaxTileSide];
};

class Tiling {
 public:
  // Tiles hold no more than `max_bytes` of the source, unless one cell does.
  Tiling(const Work& work, const Grid& grid, int src_axis, int64_t max_bytes);

  // Whether the matrix is large enough, and its columns long enough, to repay the set-up.
  bool pays() const { return pays_; }
  int64_t count() const { return count_of(tiles_); }
  void locate(int64_t index, Tile& tile) const;

 private:
  const Plan& plan_;
  MatrixSide rows_;
  MatrixSide columns_;
  JointAxes tiles_;
  bool pays_;
};

}  // namespace blit::cpu
