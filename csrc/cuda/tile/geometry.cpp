#include "csrc/cuda/tile/geometry.h"

#include <numeric>

namespace blit::cuda {
namespace {

bool is_cut(const Plan& plan, const TileShape& shape, int axis) {
  return shape.extent(axis) > 1 && shape.extent(axis) < plan.axes[axis].size;
}

// The destination's runs end on the first, so any halo lies along it.
Cut cut_of(const Plan& plan, const TileShape& shape, int axis) {
  if (!is_cut(plan, shape, axis)) return Cut::None;
  for (int inner = 0; inner < axis; ++inner) {
    if (is_cut(plan, shape, inner)) return Cut::Second;
  }
  return Cut::First;
}

int index_of(Cut cut) { return cut == Cut::First ? 0 : 1; }

// What a sweep has to cover, and at what price.
struct SweepNeeds {
  int vector_bytes;
  int alignment;      // Of each run's first seat, and of a repeat's step.
  int covered_bytes;  // Of a run, from its first seat on.
  int usual_bytes;    // Repeats along a run go on to its end, so they may plan for less than that.
  int period_bytes;   // A repeat along a run must be a multiple of this,
  int period_shared_bytes;  // which is so much in shared memory.
  int paired_axis;          // Along which two runs can be gathered as one, or -1.
  int seat_cost;            // In instructions.
  int repeat_cost;
  int repeats_at_once;
  int threads;
};

class SweepBuilder {
 public:
  SweepBuilder(const PlanSide& side, const TileShape& shape, const Footprint& footprint,
               const SharedLayout& shared, const SweepNeeds& needs)
      : side_(side), shape_(shape), footprint_(footprint), shared_(shared), needs_(needs) {
    consider(kAlongRun, needs.usual_bytes, needs.period_bytes, kLineBytes);
    for (const int axis : footprint.outer_axes) {
      consider(axis, ceil_div(shape.extent(axis), steps_per_seat(axis)),
               needs.alignment / alignment_of(side.stride(axis), needs.alignment), 1);
    }
  }

  Sweep build(const AxisIndices& outer_axes) const {
    Sweep sweep{};
    sweep.seats = seats(best_axis_, best_step_);
    sweep.seats_per_run = Divisor<uint32_t>(seats_per_run(best_axis_, best_step_));
    sweep.alignment_mask = needs_.alignment - 1;
    sweep.run_bytes.whole = static_cast<int>(footprint_.run_bytes);
    for (const int axis : footprint_.run_axes) set_loss(sweep.run_bytes, axis, side_.stride(axis));
    sweep.runs_per_seat = steps_per_seat(best_axis_);
    AxisIndices inner;
    for (const int axis : outer_axes) {
      if (axis != best_axis_) inner.push_back(axis);
    }
    if (best_axis_ != kAlongRun) {
      sweep.outer = swept(best_axis_, sweep.runs_per_seat);
    } else {
      sweep.outer =
          inner.empty() ? Sweep::Axis{{{}, 1}, 0, 0} : swept(inner.take(inner.size() - 1), 1);
    }
    for (const int axis : inner)
      sweep.inner[sweep.inner_rank++] = {swept(axis, 1), Divisor<uint32_t>(shape_.extent(axis))};
    const bool is_paired = sweep.runs_per_seat == 2;
    const Seat step = best_step();
    sweep.repeat = needs_.repeats_at_once == 2 && !is_paired ? step + step : step;
    sweep.second = is_paired ? runs_along(best_axis_, 1) : step;
    return sweep;
  }

 private:
  static constexpr int kAlongRun = -1;

  uint32_t global_stride(int axis) const { return static_cast<uint32_t>(side_.stride(axis)); }
  int shared_stride(int axis) const { return static_cast<int>(shared_.strides[axis]); }

  Seat runs_along(int axis, int runs) const {
    return {runs * global_stride(axis), runs * shared_stride(axis), 0, -runs};
  }
  Seat best_step() const {
    if (best_axis_ != kAlongRun)
      return runs_along(best_axis_, best_step_ * steps_per_seat(best_axis_));
    const int shared = best_step_ / needs_.period_bytes * needs_.period_shared_bytes;
    return {static_cast<uint32_t>(best_step_), shared, best_step_, 0};
  }
  int steps_per_seat(int axis) const {
    return axis != kAlongRun && axis == needs_.paired_axis ? 2 : 1;
  }

  int seats_per_run(int axis, int step) const {
    const int bytes =
        axis == kAlongRun ? std::min(step, needs_.covered_bytes) : needs_.covered_bytes;
    return bytes / needs_.vector_bytes;
  }

  int seats(int axis, int step) const {
    const int runs = static_cast<int>(footprint_.runs);
    return seats_per_run(axis, step) *
           (axis == kAlongRun ? runs : runs / shape_.extent(axis) * step);
  }

  // Threads take the axis of the repeats last. If its runs share sectors, as in a destination with
  // steps, the farther axes then cut each warp's access into scraps.
  int scattering_cost(int axis) const {
    constexpr int kPerScrap = 8;
    if (axis == kAlongRun || side_.stride(axis) > 2 * kSectorBytes) return 0;
    int64_t nearer = seats_per_run(axis, 0);
    int64_t farther = 1;
    for (const int other : footprint_.outer_axes) {
      if (other == axis) continue;
      (side_.stride(other) < side_.stride(axis) ? nearer : farther) *= shape_.extent(other);
    }
    return kPerScrap * static_cast<int>(std::min(farther, ceil_div<int64_t>(kWarp, nearer)) - 1);
  }

  // Tries steps along an axis that are multiples of `period`, and no shorter than `shortest`.
  void consider(int axis, int extent, int period, int shortest) {
    constexpr int kMostPasses = 4;
    const int whole = seats(axis, extent);
    for (int passes = 1; passes <= kMostPasses + 1; ++passes) {
      // The longest step whose seats take so many passes of the block, and at last no repeats.
      const int fitting = static_cast<int>(int64_t{extent} * passes * needs_.threads / whole);
      const int wanted =
          passes > kMostPasses ? extent : std::max(fitting / period * period, shortest);
      const int step =
          std::min(round_up(wanted, period), axis == kAlongRun ? round_up(extent, period) : extent);
      const int count = seats(axis, step);
      const bool paired = steps_per_seat(axis) == 2;
      const int repeats = paired ? 2 * ceil_div(extent, step)
                                 : round_up(ceil_div(extent, step), needs_.repeats_at_once);
      const int repeat_cost =
          (paired ? needs_.repeat_cost * 3 / 4 : needs_.repeat_cost) + scattering_cost(axis);
      // Idle warps cost no instructions, but they do hold their share of the SM.
      const int busy = round_up(count, kWarp) + round_up(count, needs_.threads);
      const int64_t cost = int64_t{busy} * (needs_.seat_cost + repeats * repeat_cost);
      if (cost < best_cost_)
        std::tie(best_cost_, best_axis_, best_step_) = std::tuple(cost, axis, step);
      if (step >= extent) return;
    }
  }

  void set_loss(Extent& extent, int axis, int64_t per_step) const {
    const Cut cut = cut_of(side_.plan, shape_, axis);
    if (cut != Cut::None) extent.per_step[index_of(cut)] = static_cast<int>(per_step);
  }

  Sweep::Axis swept(int axis, int runs_per_seat) const {
    const Seat step = runs_along(axis, runs_per_seat);
    Sweep::Axis result{{{}, shape_.extent(axis)}, step.global, step.shared};
    set_loss(result.extent, axis, 1);
    return result;
  }

  const PlanSide& side_;
  const TileShape& shape_;
  const Footprint& footprint_;
  const SharedLayout& shared_;
  SweepNeeds needs_;
  int64_t best_cost_ = INT64_MAX;
  int best_axis_ = kAlongRun;
  int best_step_ = 0;
};

int covered_bytes(const Footprint& footprint, int alignment) {
  const int longest_lead = alignment - alignment_of(footprint.start_bits, alignment);
  return round_up(static_cast<int>(footprint.run_bytes) + longest_lead, alignment);
}

Sweep load_sweep(const PlanSide& from, const TileShape& shape, const Footprint& read,
                 const SharedLayout& shared, int threads) {
  const int period = read.run_bytes >= kLineBytes ? kLineBytes : kVectorBytes;
  const SweepNeeds needs{.vector_bytes = kVectorBytes,
                         .alignment = kVectorBytes,
                         .covered_bytes = covered_bytes(read, kVectorBytes),
                         .usual_bytes = covered_bytes(read, kVectorBytes),
                         .period_bytes = period,
                         .period_shared_bytes = period,
                         .paired_axis = -1,
                         .seat_cost = 20 + 15 * read.outer_axes.size(),
                         .repeat_cost = 15,
                         .repeats_at_once = 1,
                         .threads = threads};
  return SweepBuilder(from, shape, read, shared, needs).build(read.outer_axes);
}

// The elements that one step along a run's last axis spans.
int inner_count(const TileShape& shape, const Footprint& written) {
  int count = 1;
  for (int i = 0; i + 1 < written.run_axes.size(); ++i) count *= shape.extent(written.run_axes[i]);
  return count;
}

int last_stride(const Footprint& written, const SharedLayout& shared) {
  return written.run_axes.empty() ? 0 : static_cast<int>(shared.strides[written.run_axes.back()]);
}

// Two neighbours in the source must make an aligned word, and their runs must be aligned alike.
int paired_axis(const PlanSide& to, const PlanSide& from, const TileShape& shape, int alignment) {
  const int axis = from.order[0];
  int64_t bits = from.origin;
  for (const int other : from.order) {
    if (other != axis) bits |= from.stride(other);
  }
  if (shape.steps[axis] < to.plan.axes[axis].size) bits |= int64_t{shape.steps[axis]} * from.width;
  const bool pairs = from.width <= kMaxPairedWidth && from.stride(axis) == from.width &&
                     bits % (int64_t{2} * from.width) == 0 && to.stride(axis) % alignment == 0;
  return pairs ? axis : -1;
}

Sweep store_sweep(const PlanSide& to, const PlanSide& from, const TileShape& shape,
                  const Footprint& written, const SharedLayout& shared) {
  const int vector_bytes = shape.lanes * to.width;
  const int alignment = shape.halo > 0 ? kSectorBytes : vector_bytes;
  const int inner_bytes = inner_count(shape, written) * to.width;
  // Steps of whole sectors, where that is no burden, keep two warps from sharing one.
  const int by_sectors = std::lcm(inner_bytes, kSectorBytes);
  const int period = by_sectors <= kLineBytes ? by_sectors : std::lcm(inner_bytes, alignment);
  const int halo_bytes = shape.halo * inner_bytes;
  const SweepNeeds needs{
      .vector_bytes = vector_bytes,
      .alignment = alignment,
      .covered_bytes = covered_bytes(written, alignment),
      .usual_bytes = shape.halo > 0
                         ? round_up(static_cast<int>(written.run_bytes) - halo_bytes, kSectorBytes)
                         : covered_bytes(written, alignment),
      .period_bytes = period,
      .period_shared_bytes = period / inner_bytes * last_stride(written, shared),
      .paired_axis = paired_axis(to, from, shape, alignment),
      .seat_cost = 30 + 15 * written.outer_axes.size() + 3 * shape.lanes * written.run_axes.size(),
      .repeat_cost = 12 + 5 * shape.lanes,
      .repeats_at_once = 2,
      .threads = shape.threads};
  // A warp that spans several runs then gathers from neighbouring words, which are in other banks.
  AxisIndices outer = written.outer_axes;
  if (written.run_bytes >= 2 * kSectorBytes) {
    std::sort(outer.begin(), outer.end(), [&](int a, int b) {
      return std::pair(shared.strides[a], a) < std::pair(shared.strides[b], b);
    });
  }
  return SweepBuilder(to, shape, written, shared, needs).build(outer);
}

RunOffsets run_offsets(const TileShape& shape, const Footprint& written,
                       const SharedLayout& shared) {
  RunOffsets offsets{};
  if (written.run_axes.empty()) return offsets;
  offsets.stride = static_cast<int>(shared.strides[written.run_axes[0]]);
  int period = 1;
  for (int i = 1; i < written.run_axes.size(); ++i) {
    const int inner = written.run_axes[i - 1];
    period *= shape.extent(inner);
    const int64_t correction =
        shared.strides[written.run_axes[i]] - shape.extent(inner) * shared.strides[inner];
    offsets.wraps[offsets.rank++] = {SmallDivisor(period), static_cast<int>(correction)};
  }
  offsets.bias = round_up(kSectorBytes, period);
  offsets.bias_offset = offsets.bias / period * last_stride(written, shared);
  return offsets;
}

// Tries each swizzle on what the first warp gathers, and keeps the one that takes fewest passes
// over the banks.
Swizzle best_swizzle(const TileMove& move, int vector_bytes, int to_width, int from_width) {
  constexpr int kShifts[] = {Swizzle::kIdle, 3, 4, 5, 6, 7, 8, 9};
  const int bank_bytes = std::max(from_width, 4);
  const int bank_shift = std::countr_zero(static_cast<unsigned>(bank_bytes));
  uint32_t words[kWarp];
  int count = 0;
  for (int thread = 0; thread < kLineBytes / bank_bytes; ++thread) {
    const Seat seat = move.store.locate(thread, vector_bytes, 0, {});
    if (seat.runs_left == 0) continue;
    uint32_t offset[1];
    move.offsets.find(seat.in_run / to_width, offset);
    words[count++] = (offset[0] + seat.shared) & -bank_bytes;
  }
  std::sort(words, words + count);
  count = static_cast<int>(std::unique(words, words + count) - words);

  Swizzle best{};
  int fewest = kWarp + 1;
  for (const int shift : kShifts) {
    uint8_t in_bank[kWarp] = {};
    int passes = 0;
    for (int i = 0; i < count; ++i) {
      passes =
          std::max<int>(passes, ++in_bank[Swizzle{shift}(words[i]) % kLineBytes >> bank_shift]);
    }
    if (passes < fewest) std::tie(fewest, best) = std::pair(passes, Swizzle{shift});
    if (fewest == 1) break;
  }
  return best;
}

TileGrid tile_grid(const PlanSide& dst, const PlanSide& src, const TileShape& shape) {
  const Plan& plan = dst.plan;
  const auto has_tiles = [&](int axis) { return shape.extent(axis) < plan.axes[axis].size; };
  AxisIndices order;
  for (const int axis : dst.order) {
    if (has_tiles(axis)) order.push_back(axis);
  }
  if (shape.order != TileOrder::Dst && order.size() > 1) {
    int* next_in_src = std::find(order.begin(), order.end(),
                                 *std::find_if(src.order.begin(), src.order.end(), has_tiles));
    int* place = order.begin() + (shape.order == TileOrder::Src ? 0 : 1);
    if (next_in_src > place) std::rotate(place, next_in_src, next_in_src + 1);
  }

  if (order.size() > TileGrid::kCapacity) throw std::logic_error("blit: a plan was not split");
  TileGrid grid{};
  grid.origin = {plan.dst, plan.src};
  for (const int axis : order) {
    const int64_t step = shape.steps[axis];
    const int64_t tiles = shape.tiles_along(plan, axis);
    const Cut cut = cut_of(plan, shape, axis);
    // Named, because GCC 12 miscompiles an assignment of braces to the conditional itself.
    TileGrid::Axis& entry = axis == order.back() ? grid.outer : grid.inner[grid.inner_rank++];
    entry = {{step * dst.stride(axis), step * src.stride(axis)}, Divisor<uint32_t>(tiles), cut};
    if (cut == Cut::None) continue;
    grid.last[index_of(cut)] = static_cast<uint32_t>(tiles - 1);
    grid.missing[index_of(cut)] =
        static_cast<int>((tiles - 1) * step + shape.extent(axis) - plan.axes[axis].size);
  }
  return grid;
}

// Idle warps would still set up, and a few seats too many would cost a whole pass.
int threads_for(const Sweep& store, const TileShape& shape) {
  const auto seats = static_cast<int>(store.seats);
  const int passes = ceil_div(seats, std::min(shape.threads * 3 / 2, kMaxTileThreads));
  return round_up(std::max(ceil_div(seats, passes), shape.threads / 2), kWarp);
}

TileMove tile_move(const PlanSide& to, const PlanSide& from, const TileShape& shape) {
  const Footprint read = Footprint::read(from, shape);
  const Footprint written = Footprint::written(to, shape);
  const SharedLayout shared(from, shape, read);
  int64_t reach = from.width + kVectorBytes;
  for (const int axis : from.order) reach += (shape.extent(axis) - 1) * from.stride(axis);
  const int64_t end = from.span_bytes();
  TileMove move{.end = end,
                .last_free_origin = (from.origin + end) % kVectorBytes == 0 ? end : end - reach,
                .shared_bytes = static_cast<int>(shared.bytes),
                .swizzle = {},
                .prefetch = shape.prefetch,
                .touch_edges = shape.touch_edges,
                .owned_run_bytes = 0,
                .load = {},
                .store = store_sweep(to, from, shape, written, shared),
                .offsets = run_offsets(shape, written, shared)};
  // Half of the warps keep memory as busy, and the others save a set-up.
  move.load =
      load_sweep(from, shape, read, shared, round_up(threads_for(move.store, shape) / 2, kWarp));
  if (shape.halo > 0) {
    move.owned_run_bytes =
        static_cast<int>(shape.steps[shape.halo_axis] * to.stride(shape.halo_axis));
  }
  move.swizzle = best_swizzle(move, shape.lanes * to.width, to.width, from.width);
  return move;
}

}  // namespace

TileLaunch::TileLaunch(const PlanSide& dst, const PlanSide& src, const TileShape& shape)
    : lanes(shape.lanes), grid(tile_grid(dst, src, shape)), moves{tile_move(dst, src, shape), {}} {
  if (dst.plan.action == Action::Swap) moves[1] = tile_move(src, dst, shape);
  threads = threads_for(moves[0].store, shape);
  shared_bytes = moves[0].shared_bytes + moves[1].shared_bytes;
  for (const int axis : dst.order) blocks *= shape.tiles_along(dst.plan, axis);
}

}  // namespace blit::cuda
