// The constants were fitted to timings of drawn layouts: see "The cost model" in architecture.md.
#include "csrc/cuda/tile/cost.h"

#include <cmath>
#include <numeric>

namespace blit::cuda {
namespace {

constexpr float kBytesPerMicrosecond = 3e6F;
constexpr float kCyclesPerMicrosecond = 1700;
constexpr float kSchedulers = 4 * kMultiprocessors;
constexpr int kResidentThreads = 2048;
constexpr int kResidentSharedBytes = 228 << 10;
constexpr int kReservedSharedBytes = 1024;  // For each block.

// What runs lose by starting and ending inside `unit`s, on average.
float overhang(const Footprint& footprint, int unit) {
  return static_cast<float>(unit - alignment_of(footprint.start_bits, unit));
}

float fourth_power(float x) { return x * x * x * x; }

// What a shape asks of each part of the GPU.
class Demands {
 public:
  Demands(const PlanSide& to, const PlanSide& from, const TileShape& shape)
      : to_(to),
        from_(from),
        shape_(shape),
        written_(Footprint::written(to, shape)),
        read_(Footprint::read(from, shape)),
        vector_bytes_(shape.lanes * to.width) {
    for (int axis = 0; axis < shape.steps.size(); ++axis) {
      const auto tiles = static_cast<float>(shape.tiles_along(to.plan, axis));
      tiles_.push_back(tiles);
      blocks_ *= tiles;
      elements_ *= static_cast<float>(shape.steps[axis]);
      grid_rank_ += tiles > 1;
    }
  }

  float blocks() const { return blocks_; }
  int64_t shared_bytes() const { return SharedLayout(from_, shape_, read_).bytes; }
  float memory_bytes() const { return written_bytes() + read_bytes(); }

  // A block's passes over the banks. A swizzle spreads a warp's gathers over eight vectors at most,
  // so those from more rows of the source must queue.
  float bank_passes() const {
    constexpr float kSpread = static_cast<float>(kLineBytes) / kVectorBytes;
    if (from_.width >= 8) return 0;
    int64_t rows = 1;
    for (const int axis : written_.run_axes) {
      if (from_.stride(axis) >= kVectorBytes) rows *= shape_.extent(axis);
    }
    rows = std::min({rows, written_.run_bytes / vector_bytes_, int64_t{kWarp}});
    return vectors() * lanes() / kWarp * std::max(static_cast<float>(rows) / kSpread, 1.0F);
  }

  // There are many where a run's odd axes leave no short period to repeat on.
  int64_t least_seats() const {
    if (written_.run_axes.size() < 2) return 1;
    const int64_t period = std::lcm<int64_t>(to_.stride(written_.run_axes.back()), vector_bytes_);
    return ceil_div<int64_t>(std::min(period * written_.runs, written_.run_bytes), vector_bytes_);
  }

  float set_up_instructions() const {
    constexpr int kLeast = 40;
    constexpr int kPerAxis = 9;
    constexpr int kHalo = 81;
    constexpr int kLong = 160;
    const int axes = grid_rank_ + read_.outer_axes.size() + written_.outer_axes.size() +
                     written_.run_axes.size();
    return static_cast<float>(kLeast + kPerAxis * axes + (shape_.halo > 0 ? kHalo : 0) +
                              (has_long_set_up(to_.plan) ? kLong : 0));
  }

  float work_instructions() const {
    constexpr float kPerVector = 4.3F;
    constexpr float kPerLane = 4.2F;
    constexpr float kPerEdgeLane = 8;
    constexpr float kPerNarrowedLane = 7.1F;
    float per_lane = kPerLane + (to_.width < from_.width ? kPerNarrowedLane : 0);
    if (shape_.halo == 0 && written_.start_bits % vector_bytes_ != 0) {
      const float warps_at_edges =
          static_cast<float>(kWarp * vector_bytes_) / static_cast<float>(written_.run_bytes);
      per_lane += kPerEdgeLane * std::min(warps_at_edges, 1.0F);
    }
    return vectors() * (kPerVector + per_lane * lanes());
  }

 private:
  float count() const { return static_cast<float>(to_.plan.count); }
  float lanes() const { return static_cast<float>(shape_.lanes); }

  float vectors() const {
    return elements_ / lanes() + static_cast<float>(written_.runs) *
                                     overhang(written_, vector_bytes_) /
                                     static_cast<float>(vector_bytes_);
  }

  // How many pieces the tiles cut each of the tensor's runs into.
  float pieces(const Footprint& footprint) const {
    float pieces = 1;
    for (const int axis : footprint.run_axes) pieces *= tiles_[axis];
    return pieces;
  }

  float runs_in_all(const PlanSide& side, const Footprint& footprint) const {
    float runs = 1;
    for (int axis = 0; axis < tiles_.size(); ++axis) {
      const bool repeats =
          side.stride(axis) != 0 && std::ranges::count(footprint.run_axes, axis) == 0;
      const auto halo = static_cast<float>(shape_.extent(axis) - shape_.steps[axis]);
      runs *= repeats ? static_cast<float>(side.plan.axes[axis].size) + (tiles_[axis] - 1) * halo
                      : tiles_[axis];
    }
    return runs;
  }

  // With each loss counted as the bytes that take as long.
  float written_bytes() const {
    constexpr float kPartialSector = 2.9F;
    constexpr float kRun = 8.7F;  // Once the destination is far larger than L2.
    constexpr float kFarLargerBytes = 256e6F;
    const float bytes = count() * static_cast<float>(to_.width);
    const float ragged_share = shape_.halo > 0 ? 1 / pieces(written_) : 1;
    return bytes + runs_in_all(to_, written_) *
                       (kPartialSector * overhang(written_, kSectorBytes) * ragged_share +
                        kRun * std::min(bytes / kFarLargerBytes, 1.0F));
  }

  float read_bytes() const {
    constexpr float kRun = 13;
    constexpr float kPartialLine = 0.033F;
    constexpr float kPageStart = 0.037F;  // A run's first bytes come slower.
    constexpr float kPageBytes = 1024;
    const auto run = static_cast<float>(read_.run_bytes);
    return count() / elements_ * static_cast<float>(read_.runs) * run +
           runs_in_all(from_, read_) * (kRun + kPartialLine * overhang(read_, kLineBytes) +
                                        kPageStart * std::min(run, kPageBytes));
  }

  const PlanSide& to_;
  const PlanSide& from_;
  const TileShape& shape_;
  Footprint written_;
  Footprint read_;
  int vector_bytes_;
  InlineVector<float, kMaxRank> tiles_;  // Along each axis.
  float blocks_ = 1;
  float elements_ = 1;
  int grid_rank_ = 0;
};

}  // namespace

TileCost::TileCost(const PlanSide& to, const PlanSide& from, const TileShape& shape) {
  const Demands demands(to, from, shape);
  blocks_ = demands.blocks();
  shared_bytes_ = demands.shared_bytes();
  memory_ = demands.memory_bytes() / kBytesPerMicrosecond;
  banks_ = blocks_ / kMultiprocessors * demands.bank_passes() / kCyclesPerMicrosecond;
  set_up_ = demands.set_up_instructions();
  work_ = demands.work_instructions();
  seats_ = demands.least_seats();
}

float TileCost::microseconds(int threads) const {
  constexpr float kPerPass = 36;  // Threads set up again for each pass over the seats.
  constexpr float kCyclesPerInstruction = 10.8F;  // Of one warp, on a full multiprocessor.
  constexpr float kLatency = 2.6F;
  constexpr float kLastBlocks = 0.32F;   // The share of a block by which the end is uneven.
  constexpr float kFirstBlocks = 0.42F;  // The share of their work that no loads go on beside.
  if (shared_bytes_ > kMaxTileSharedBytes) return INFINITY;
  const auto resident = static_cast<float>(std::min<int64_t>(
      kResidentThreads / threads, kResidentSharedBytes / (shared_bytes_ + kReservedSharedBytes)));
  const float waves = blocks_ / kMultiprocessors / resident;
  const float per_thread = set_up_ + work_ / static_cast<float>(threads) +
                           kPerPass * static_cast<float>(ceil_div<int64_t>(seats_, threads) - 1);
  const float serial = per_thread * kCyclesPerInstruction / kCyclesPerMicrosecond;

  const float issue = blocks_ * static_cast<float>(threads) / kWarp * per_thread / kSchedulers /
                      kCyclesPerMicrosecond;
  const float waiting = waves * (kLatency + serial);
  // The three overlap, but not perfectly.
  const float bound =
      std::sqrt(std::sqrt(fourth_power(memory_) + fourth_power(issue) + fourth_power(waiting)));
  // Few large blocks keep DRAM a little less busy than many small ones.
  const float large_blocks = 0.02F * static_cast<float>(shared_bytes_) / 32768;
  return serial + kFirstBlocks * (banks_ + issue) / std::max(waves, 1.0F) +
         bound * (1 + kLastBlocks * kMultiprocessors / blocks_ + large_blocks);
}

}  // namespace blit::cuda
