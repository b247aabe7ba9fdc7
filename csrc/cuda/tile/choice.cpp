#include "csrc/cuda/tile/choice.h"

#include <cmath>

#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/tile/weights.h"

namespace blit::cuda {
namespace {

constexpr int64_t kBytesThatL2Absorbs = 16 << 20;

// About `wanted` steps of an axis: pieces of like length, which end on a line or a sector of `side`
// if they can.
int piece_of(const PlanSide& side, const PlanSide& other, int axis, int64_t wanted) {
  const int64_t size = side.plan.axes[axis].size;
  if (size <= wanted + wanted / 3) return static_cast<int>(size);
  int64_t multiple = std::max(kLineBytes / alignment_of(side.stride(axis), kLineBytes),
                              kSectorBytes / alignment_of(other.stride(axis), kSectorBytes));
  while (multiple > wanted) multiple /= 2;
  const int64_t pieces = ceil_div(size, (wanted + multiple / 2) / multiple * multiple);
  return static_cast<int>(std::min(size, round_up(ceil_div(size, pieces), multiple)));
}

// Takes more of a side's axes, nearest first, until the box has about `elements`.
void grow(TileShape& shape, const PlanSide& side, const PlanSide& other, int64_t elements) {
  int64_t count = 1;
  for (const int steps : shape.steps) count *= steps;
  for (const int axis : side.order) {
    int& steps = shape.steps[axis];
    const int64_t others = count / steps;
    const int64_t wanted = (elements + others / 3) / others;
    if (wanted > steps) steps = std::max(steps, piece_of(side, other, axis, wanted));
    if (steps < side.plan.axes[axis].size) return;
    count = others * steps;
  }
}

int64_t shared_bytes(const PlanSide& side, const TileShape& shape) {
  return SharedLayout(side, shape, Footprint::read(side, shape)).bytes;
}

// Short ragged runs are mostly edges, which single elements cover in fewer stores. Between gaps no
// neighbour completes their sectors, so each store costs more.
int lanes_for(const PlanSide& dst, const PlanSide& src, const TileShape& shape) {
  const int lanes = tile_lanes(dst.width, src.width);
  const int vector_bytes = lanes * dst.width;
  const Footprint written = Footprint::written(dst, shape);
  if ((written.start_bits | written.run_bytes) % vector_bytes == 0) return lanes;
  const bool has_gaps = dst.span_bytes() > dst.plan.count * dst.width;
  return written.run_bytes > (has_gaps ? 8 : 2) * vector_bytes ? lanes : 1;
}

struct BytesPerThread {
  int64_t least;
  int64_t most;
};

// Threads that have more to set up take more bytes. A small tensor waits for its slowest thread.
BytesPerThread bytes_per_thread(const Plan& plan, int width) {
  constexpr int64_t kSmallBytes = 3'000'000;
  if (plan.action == Action::Swap) return {128, 128};
  if (plan.action == Action::Convert) return {128, 256};
  const int two_vectors = 2 * tile_lanes(plan.dst_width(), plan.src_width()) * width;
  return {plan.count * width < kSmallBytes ? two_vectors : 32, 64};
}

// Whether small gaps cut a large destination into short rows that end inside sectors.
bool is_padded(const PlanSide& dst) {
  const JointAxes& axes = dst.plan.axes;
  if (dst.plan.action == Action::Swap || axes.size() < 2 || axes[0].dst_stride != dst.width)
    return false;
  const int64_t row = axes[0].size * dst.width;
  const int64_t gap = axes[1].dst_stride - row;
  return dst.plan.count * dst.width > kBytesThatL2Absorbs && row > 2 * kSectorBytes &&
         row < 2 * kLineBytes && gap > 0 && gap < kVectorBytes / 2;
}

// A swap has no halo, so ragged runs leave it partial vectors on both sides. Many threads with an
// element each cover those best, in small tiles whose neighbours follow soon.
std::optional<TileShape> as_ragged_swap(const PlanSide& dst, const PlanSide& src,
                                        const TileShape& usual, const Tuning& tuning) {
  const Footprint forth = Footprint::written(dst, usual);
  const Footprint back = Footprint::written(src, usual);
  const bool is_ragged = (forth.start_bits | back.start_bits) %
                             (int64_t{tile_lanes(dst.width, src.width)} * dst.width) !=
                         0;
  if (!is_ragged || dst.plan.count * dst.width < kBytesThatL2Absorbs) return std::nullopt;
  TileShape shape =
      tile_shape(dst, src, 2 * kLineBytes / dst.width, tuning.max_tile_bytes / 4 / dst.width);
  shape.lanes = 1;
  shape.threads = static_cast<int>(tuning.max_tile_threads);
  shape.order = TileOrder::Src;
  shape.prefetch = usual.prefetch;
  return fits(dst, src, shape) ? std::optional(shape) : std::nullopt;
}

}  // namespace

TileShape tile_shape(const PlanSide& dst, const PlanSide& src, int64_t dst_elements,
                     int64_t elements) {
  TileShape shape;
  for (int axis = 0; axis < dst.order.size(); ++axis) shape.steps.push_back(1);
  grow(shape, dst, src, dst_elements);
  grow(shape, src, dst, elements);
  shape.lanes = lanes_for(dst, src, shape);
  return shape;
}

std::optional<TileShape> with_halo(const PlanSide& dst, TileShape shape) {
  const Footprint written = Footprint::written(dst, shape);
  if (dst.plan.action == Action::Swap || written.run_axes.empty() ||
      written.start_bits % kSectorBytes == 0 || written.run_bytes < kSectorBytes) {
    return std::nullopt;
  }
  shape.halo_axis = written.run_axes.back();
  const int64_t longest_lead = kSectorBytes - alignment_of(written.start_bits, kSectorBytes);
  shape.halo = static_cast<int>(ceil_div(longest_lead, dst.stride(shape.halo_axis)));
  if (shape.extent(shape.halo_axis) >= dst.plan.axes[shape.halo_axis].size) return std::nullopt;
  return shape;
}

bool fits(const PlanSide& dst, const PlanSide& src, const TileShape& shape) {
  constexpr int64_t kMaxReach = int64_t{UINT32_MAX} - 2 * kLineBytes;
  int rank = 0;
  int64_t reach = 0;
  for (int axis = 0; axis < shape.steps.size(); ++axis) {
    if (shape.extent(axis) == 1) continue;
    const int64_t stride = std::max(dst.stride(axis), src.stride(axis));
    if (++rank > kMaxTileRank || stride > kMaxReach) return false;
    reach += (shape.extent(axis) - 1) * stride;
  }
  if (reach > kMaxReach) return false;
  const bool swaps = dst.plan.action == Action::Swap;
  return shared_bytes(src, shape) + (swaps ? shared_bytes(dst, shape) : 0) <= kMaxTileSharedBytes;
}

TileShape with_cache_hints(const PlanSide& dst, const PlanSide& src, TileShape shape) {
  const Plan& plan = dst.plan;
  const Footprint written = Footprint::written(dst, shape);
  const Footprint read = Footprint::read(src, shape);
  const bool reads_scraps = read.run_bytes < kLineBytes && written.run_bytes >= 4 * read.run_bytes;
  const bool writes_sectors =
      written.start_bits % kSectorBytes == 0 || written.run_bytes >= 4 * kLineBytes;
  shape.order =
      reads_scraps && writes_sectors && shape.halo == 0 ? TileOrder::Src : TileOrder::DstThenSrc;

  const bool is_dense = src.span_bytes() < plan.count * src.width * 9 / 8;
  const bool splits_lines = read.start_bits % kLineBytes != 0 && read.run_bytes >= kVectorBytes &&
                            read.run_bytes < 8 * kLineBytes;
  shape.prefetch = is_dense && (plan.action == Action::Swap ||
                                (splits_lines && plan.count * src.width > kBytesThatL2Absorbs / 4));
  shape.touch_edges = is_padded(dst) || (shape.lanes == 1 && plan.action != Action::Swap &&
                                         writes_into_most_sectors(plan));
  return shape;
}

void for_each_candidate(const PlanSide& dst, const PlanSide& src, const Tuning& tuning,
                        const DeviceFacts& device, const CandidateSink& sink) {
  constexpr int64_t kRunBytes[] = {64, 128, 256, 512, 2048, 4096, INT32_MAX};
  constexpr int64_t kLeastThreads = 128;
  const int width = std::max(dst.width, src.width);
  const BytesPerThread per_thread = bytes_per_thread(dst.plan, width);
  const auto threads_for = [&](int64_t bytes, int64_t each) {
    return static_cast<int>(
        std::min(std::max(bytes / each, kLeastThreads), tuning.max_tile_threads));
  };
  const int64_t least_bytes = tuning.max_tile_bytes / 8;
  bool has_one = false;
  // Smaller tiles than the least are for sources whose gaps take up shared memory.
  for (int64_t bytes = tuning.max_tile_bytes; bytes >= width && (bytes >= least_bytes || !has_one);
       bytes /= 2) {
    const int64_t elements = bytes / width;
    // Sectors that are touched early must stay in L2 until they are written.
    const bool wants_least =
        elements * device.multiprocessors / 2 > dst.plan.count || is_padded(dst);
    if (bytes > least_bytes && wants_least) continue;
    TileShape last;
    for (const int64_t run_bytes : kRunBytes) {
      TileShape shape = tile_shape(dst, src, std::min(run_bytes / dst.width, elements), elements);
      if (std::ranges::equal(shape.steps, last.steps)) continue;
      last = shape;
      shape.threads = threads_for(bytes, per_thread.most);
      const int most_threads = threads_for(bytes, per_thread.least);
      has_one |= sink(shape, most_threads);
      if (const std::optional<TileShape> haloed = with_halo(dst, shape))
        has_one |= sink(*haloed, most_threads);
    }
  }
}

std::optional<TileShape> choose_tile(const PlanSide& dst, const PlanSide& src, const Tuning& tuning,
                                     const DeviceFacts& device) {
  const bool swaps = dst.plan.action == Action::Swap;
  float least_time = INFINITY;
  std::optional<TileShape> quickest;
  for_each_candidate(dst, src, tuning, device, [&](TileShape shape, int most_threads) {
    const TileCost forth(dst, src, shape);
    const std::optional<TileCost> back =
        swaps ? std::optional(TileCost(src, dst, shape)) : std::nullopt;
    for (; shape.threads <= most_threads; shape.threads *= 2) {
      const float time = forth.microseconds(shape.threads, device, kFittedWeights) +
                         (back ? back->microseconds(shape.threads, device, kFittedWeights) : 0);
      if (time < least_time && fits(dst, src, shape))
        std::tie(least_time, quickest) = std::pair(time, shape);
    }
    return quickest.has_value();
  });
  if (!quickest) return std::nullopt;
  const TileShape usual = with_cache_hints(dst, src, *quickest);
  return swaps ? as_ragged_swap(dst, src, usual, tuning).value_or(usual) : usual;
}

}  // namespace blit::cuda
