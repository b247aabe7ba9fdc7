// A transposition as a batch of matrices, cut into tiles. One edge of the matrix runs along the
// destination's contiguous memory and the other along the source's. An edge whose run is short
// goes on over further runs, so tiles stay full for any shape.
#pragma once

#include <numeric>

#include "csrc/cuda/index_map.cuh"
#include "csrc/cuda/pack.cuh"

namespace blit::cuda {

// One index of an edge. An element's address, on the side that is contiguous along this edge, is
// `own` here plus `other` of the crossing line.
struct Line {
  Address own;
  int64_t other;
  int position;  // In its run. Lines from the run's length on are padding.
};

struct EdgeShape {
  int run;
  int tile_log2;
  int halo;     // Lines before the tile's first that its misaligned vectors reach back to.
  bool ragged;  // Whether runs may start or end inside a vector.

  BLIT_INLINE int tile() const { return 1 << tile_log2; }
  BLIT_INLINE int lines() const { return halo + tile(); }
};

struct Edge {
  EdgeShape shape;
  Divisor<uint32_t> padded_run;  // Whole vectors, so that none spans two runs.
  uint32_t length;
  IndexMap map;
};

struct TileGeometry {
  Edge along_dst;
  Edge along_src;
  // Blocks go along the destination first, since DRAM minds scattered writes most. As a rule one
  // band is its whole edge.
  Divisor<uint32_t> band_tiles;
  Divisor<uint32_t> src_tiles;
  Divisor<uint32_t> bands;
  IndexMap batch;
  int64_t blocks;
};

// What a kernel asks of an edge.
struct EdgeNeeds {
  int width;
  int lanes;
  int min_tile;
  bool aligns_vectors;  // Stores do, and so need a halo. Loads shift the data instead.
};

class EdgeBuilder {
 public:
  EdgeBuilder(const JointAxes& run_axes, int64_t JointAxis::*side, int64_t alignment_bits,
              EdgeNeeds needs)
      : axes_(run_axes),
        side_(side),
        needs_(needs),
        run_(count_of(run_axes)),
        tile_(needs.min_tile) {
    ragged_ = (alignment_bits | run_ * needs.width) % (int64_t{needs.lanes} * needs.width) != 0;
    halo_ = ragged_ && needs.aligns_vectors ? needs.lanes : 0;
    splits_sectors_ = alignment_bits % kSectorBytes != 0;
  }

  bool ragged() const { return ragged_; }
  int64_t tile() const { return tile_; }
  int64_t tile_bytes() const { return tile_ * needs_.width; }
  int64_t tiles() const { return ceil_div(length(), tile_); }
  bool run_is_longer_than_tile() const { return run_ > tile_; }
  bool can_grow() const { return tile_ < kMaxTile; }
  void grow() { tile_ *= 2; }

  // Two warps that each write half of a sector cost L2 more than a halo of two vectors does.
  void align_to_sectors() {
    constexpr int kMinVectors = 16;  // A shorter edge's halo might not fit in shared memory.
    if (needs_.aligns_vectors && needs_.lanes * needs_.width == kVectorBytes && splits_sectors_ &&
        tile_ >= kMinVectors * needs_.lanes && run_is_longer_than_tile()) {
      halo_ = kSectorBytes / needs_.width;
    }
  }

  // Takes batch axes, the nearest in memory first, until little of the last tile is empty.
  void fill_tiles(JointAxes& batch, int64_t min_tiles) {
    while (length() % tile_ != 0 && length() < min_tiles * tile_ && !batch.empty()) {
      const JointAxis* nearest = std::min_element(
          batch.begin(), batch.end(),
          [&](const JointAxis& a, const JointAxis& b) { return a.*side_ < b.*side_; });
      const int64_t exact = tile_ / std::gcd(tile_, length());
      const int64_t wanted =
          nearest->size % exact == 0 ? exact : ceil_div(min_tiles * tile_, length());
      axes_.push_back(take_part(batch, static_cast<int>(nearest - batch.begin()), wanted));
    }
    while (tile_ > needs_.min_tile && tile_ / 2 >= length()) tile_ /= 2;
  }

  Edge edge() const {
    return {
        {static_cast<int>(run_), std::countr_zero(static_cast<uint64_t>(tile_)), halo_, ragged_},
        Divisor<uint32_t>(padded_run()),
        static_cast<uint32_t>(length()),
        IndexMap({0, 0}, axes_)};
  }

 private:
  static constexpr int64_t kMaxTile = 256;  // Bounds the tables of lines.

  int64_t padded_run() const {
    return round_up<int64_t>(run_ + std::max(halo_ - 1, 0), std::max(halo_, needs_.lanes));
  }
  int64_t length() const { return count_of(axes_) / run_ * padded_run(); }

  JointAxes axes_;
  int64_t JointAxis::*side_;
  EdgeNeeds needs_;
  int64_t run_;
  int64_t tile_;
  int halo_ = 0;
  bool ragged_ = false;
  bool splits_sectors_ = false;
};

// Doubles the edge that is shorter in bytes, for as long as its run fills it.
inline void size_tile(EdgeBuilder& dst, EdgeBuilder& src, int64_t max_bytes) {
  while (dst.tile() * src.tile_bytes() < max_bytes && (dst.can_grow() || src.can_grow())) {
    // A halo costs the less, the longer its edge.
    bool grow_dst =
        dst.tile_bytes() == src.tile_bytes() ? dst.ragged() : dst.tile_bytes() < src.tile_bytes();
    if (dst.run_is_longer_than_tile() != src.run_is_longer_than_tile()) {
      grow_dst = dst.run_is_longer_than_tile();
    }
    (dst.can_grow() && (grow_dst || !src.can_grow()) ? dst : src).grow();
  }
}

inline TileGeometry tile_geometry(const Plan& plan, EdgeNeeds dst_needs, EdgeNeeds src_needs,
                                  int64_t max_bytes, const Tuning& tuning) {
  const int src_first = plan.dst_run_rank;
  const int batch_first = src_first + plan.src_run_rank;
  EdgeBuilder dst(axes_between(plan.axes, 0, src_first), &JointAxis::dst_stride,
                  dst_alignment_bits(plan, 0, src_first), dst_needs);
  EdgeBuilder src(axes_between(plan.axes, src_first, batch_first), &JointAxis::src_stride,
                  src_alignment_bits(plan, src_first, batch_first), src_needs);
  JointAxes batch = axes_between(plan.axes, batch_first, plan.axes.size());
  const bool large = std::min(dst_needs.width, src_needs.width) < 4 || dst.ragged();
  size_tile(dst, src, std::min(max_bytes, large ? tuning.large_tile_bytes : tuning.tile_bytes));
  dst.align_to_sectors();
  dst.fill_tiles(batch, tuning.min_tiles_per_edge);
  src.fill_tiles(batch, tuning.min_tiles_per_edge);

  const bool ragged_swap =
      plan.action == Action::Swap && dst_needs.lanes * dst_needs.width < kVectorBytes;
  const int64_t bands = ragged_swap ? ceil_div(dst.tiles(), tuning.ragged_swap_band) : 1;
  const int64_t band_tiles = ceil_div(dst.tiles(), bands);
  return {dst.edge(),
          src.edge(),
          Divisor<uint32_t>(band_tiles),
          Divisor<uint32_t>(src.tiles()),
          Divisor<uint32_t>(bands),
          IndexMap({plan.dst, plan.src}, batch),
          band_tiles * src.tiles() * bands * count_of(batch)};
}

}  // namespace blit::cuda
