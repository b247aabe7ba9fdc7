// A tile is a box: some steps along each of a Plan's axes. This is what can be chosen about one,
// and what follows from it for each side's memory.
#pragma once

#include "csrc/core/plan.h"
#include "csrc/cuda/memory.h"

namespace blit::cuda {

constexpr int kMaxTileThreads = 512;
constexpr int kMaxTileRank = 12;            // Axes along which a tile takes more than one step.
constexpr int kMaxTileSharedBytes = 47104;  // With a cast's table, within what any GPU gives.

// Neighbouring blocks take tiles that are neighbours in:
enum class TileOrder : uint8_t { Dst, DstThenSrc, Src };

struct TileShape {
  // How far apart tiles are along each axis. Two at most lie between 1 and the axis's size.
  InlineVector<int, kMaxRank> steps;
  // The destination's runs may end inside a sector, which two blocks would then each write part of.
  // So a tile can load `halo` more steps along `halo_axis`, and write on to the sector's end:
  //
  //   sectors   |....|....|....|....|....|
  //   steps     [ tile 0    ][ tile 1    ]
  //   written   [ tile 0       ][ tile 1 ]
  int halo = 0;
  int halo_axis = 0;
  int lanes = 1;      // Elements that a thread stores at a time.
  int threads = 128;  // A launch has about so many.
  TileOrder order = TileOrder::Dst;
  bool prefetch = false;     // Whether a load brings the 256 bytes around it into L2.
  bool touch_edges = false;  // Whether the ends of the destination's runs are read first.

  int extent(int axis) const { return steps[axis] + (axis == halo_axis ? halo : 0); }
  int64_t tiles_along(const Plan& plan, int axis) const {
    return ceil_div<int64_t>(plan.axes[axis].size - extent(axis) + steps[axis], steps[axis]);
  }
};

// A tile's vectors are short: that keeps a warp's gathers in different banks, and its edges cheap.
constexpr int tile_lanes(int dst_width, int src_width) {
  return std::min(dst_width == 1 || src_width == 1 ? 8 : 4, kVectorBytes / dst_width);
}

using AxisIndices = InlineVector<int, kMaxRank>;

// The destination or the source of a Plan.
struct PlanSide {
  const Plan& plan;
  Address origin;
  int width;
  int64_t JointAxis::*member;
  AxisIndices order;  // By stride, with the broadcast axes last.

  static PlanSide dst(const Plan& plan);
  static PlanSide src(const Plan& plan);

  int64_t stride(int axis) const { return plan.axes[axis].*member; }
  int64_t span_bytes() const;
};

// A tile on one side, as equal runs of memory: the inner axes make a run, and the others count
// runs.
struct Footprint {
  AxisIndices run_axes;
  AxisIndices outer_axes;
  int64_t run_bytes;
  int64_t runs = 1;
  int64_t start_bits;  // The lowest that is set says what every run of every tile is aligned to.

  // Runs hold the tile's elements and nothing else.
  static Footprint written(const PlanSide& side, const TileShape& shape);
  // Runs take in small gaps, which share sectors with the elements. Broadcast axes take no part.
  static Footprint read(const PlanSide& side, const TileShape& shape);
};

// Where a footprint that is read lies in shared memory. Every byte keeps its place in its vector,
// so that aligned vectors can be copied whatever the runs' alignment, and an element's offset is
// linear in its coordinates.
struct SharedLayout {
  InlineVector<int64_t, kMaxRank> strides;
  int64_t bytes;

  SharedLayout(const PlanSide& side, const TileShape& shape, const Footprint& footprint);
};

}  // namespace blit::cuda
