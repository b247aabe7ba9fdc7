#include "csrc/cuda/tile/cost.h"

#include <cmath>
#include <numeric>

namespace blit::cuda {
namespace {

using TileCounts = InlineVector<float, kMaxRank>;  // Along each axis.

// What runs lose by starting and ending inside `unit`s, on average.
float overhang(const Footprint& footprint, int unit) {
  return static_cast<float>(unit - alignment_of(footprint.start_bits, unit));
}

float runs_in_all(const PlanSide& side, const TileShape& shape, const Footprint& footprint,
                  const TileCounts& tiles) {
  float runs = 1;
  for (int axis = 0; axis < tiles.size(); ++axis) {
    const bool repeats =
        side.stride(axis) != 0 && std::ranges::count(footprint.run_axes, axis) == 0;
    const auto halo = static_cast<float>(shape.extent(axis) - shape.steps[axis]);
    runs *= repeats ? static_cast<float>(side.plan.axes[axis].size) + (tiles[axis] - 1) * halo
                    : tiles[axis];
  }
  return runs;
}

// There are many where a run's odd axes leave no short period to repeat on.
int64_t least_seats(const PlanSide& to, const Footprint& written, int vector_bytes) {
  if (written.run_axes.size() < 2) return 1;
  const int64_t period = std::lcm<int64_t>(to.stride(written.run_axes.back()), vector_bytes);
  return ceil_div<int64_t>(std::min(period * written.runs, written.run_bytes), vector_bytes);
}

// What an action adds to the copy that the weights are fitted on.
struct Surcharge {
  float set_up = 0;  // Instructions.
  float edge_factor = 1;
};

Surcharge surcharge_for(Action action) {
  if (action == Action::Swap) return {160, 1};     // A second side.
  if (action == Action::Convert) return {640, 3};  // A thread looks its factors up first.
  return {};
}

float fourth_power(float x) { return x * x * x * x; }

}  // namespace

TileCost::TileCost(const PlanSide& to, const PlanSide& from, const TileShape& shape)
    : has_halo_(shape.halo > 0), action_(to.plan.action) {
  constexpr float kPageBytes = 1024;
  const Footprint written = Footprint::written(to, shape);
  const Footprint read = Footprint::read(from, shape);
  TileCounts tiles;
  float elements = 1;
  for (int axis = 0; axis < shape.steps.size(); ++axis) {
    tiles.push_back(static_cast<float>(shape.tiles_along(to.plan, axis)));
    blocks_ *= tiles.back();
    elements *= static_cast<float>(shape.steps[axis]);
    axes_ += tiles.back() > 1 ? 1 : 0;
  }
  axes_ += static_cast<float>(read.outer_axes.size() + written.outer_axes.size() +
                              written.run_axes.size());

  const auto count = static_cast<float>(to.plan.count);
  const auto read_run = static_cast<float>(read.run_bytes);
  bytes_ =
      count * (static_cast<float>(to.width) + static_cast<float>(read.runs) * read_run / elements);
  partial_sector_bytes_ = runs_in_all(to, shape, written, tiles) * overhang(written, kSectorBytes);
  // With a halo, only the ends of the tensor's own runs are ragged.
  for (const int axis : written.run_axes) partial_sector_bytes_ /= has_halo_ ? tiles[axis] : 1;
  read_runs_ = runs_in_all(from, shape, read, tiles);
  page_start_bytes_ = read_runs_ * std::min(read_run, kPageBytes);

  const int vector_bytes = shape.lanes * to.width;
  shared_bytes_ = SharedLayout(from, shape, read).bytes;
  seats_ = least_seats(to, written, vector_bytes);
  lanes_ = elements + static_cast<float>(written.runs) * overhang(written, vector_bytes) /
                          static_cast<float>(to.width);
  const float warps_at_edges =
      static_cast<float>(kWarp * vector_bytes) / static_cast<float>(written.run_bytes);
  const bool has_edges = !has_halo_ && written.start_bits % vector_bytes != 0;
  edge_lanes_ = has_edges ? lanes_ * std::min(warps_at_edges, 1.0F) : 0;
}

float TileCost::microseconds(int threads, const DeviceFacts& device, const TileWeights& w) const {
  constexpr float kSchedulers = 4;
  if (shared_bytes_ > kMaxTileSharedBytes) return INFINITY;
  const float memory = (bytes_ + w.partial_sector * partial_sector_bytes_ +
                        w.read_run * read_runs_ + w.page_start * page_start_bytes_) /
                       device.bytes_per_microsecond;

  const Surcharge more = surcharge_for(action_);
  const float work = w.lane * lanes_ + w.edge_lane * edge_lanes_ * more.edge_factor;
  const float per_thread = w.set_up + w.axis * axes_ + (has_halo_ ? w.halo : 0) + more.set_up +
                           work / static_cast<float>(threads) +
                           w.pass * static_cast<float>(ceil_div<int64_t>(seats_, threads) - 1);
  const float blocks = blocks_ / static_cast<float>(device.multiprocessors);
  const float cycle = 1 / device.cycles_per_microsecond;
  const float issue =
      blocks * static_cast<float>(threads) / kWarp * per_thread / kSchedulers * cycle;

  const int64_t resident =
      std::min<int64_t>(device.resident_threads / threads,
                        device.shared_bytes / (shared_bytes_ + device.reserved_shared_bytes));
  const float waves = blocks / static_cast<float>(std::max<int64_t>(resident, 1));
  const float serial = per_thread * w.cycles_per_instruction * cycle;
  const float waiting = waves * (w.latency + serial);

  // The three overlap, but not perfectly.
  const float bound =
      std::sqrt(std::sqrt(fourth_power(memory) + fourth_power(issue) + fourth_power(waiting)));
  return serial + bound * (1 + w.last_blocks / blocks);
}

}  // namespace blit::cuda
