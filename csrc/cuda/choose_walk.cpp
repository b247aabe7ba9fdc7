#include "csrc/cuda/choose_walk.h"

#include "csrc/cuda/memory.h"

namespace blit::cuda {
namespace {

// A swap writes both sides in vectors, so their boundaries must fall on the same elements.
bool vectors_line_up(const Plan& plan) {
  int64_t differences = plan.dst ^ plan.src;
  for (const JointAxis& axis : plan.axes) differences |= axis.dst_stride ^ axis.src_stride;
  return differences % kMaxWidth == 0;
}

int64_t lanes_of(const Plan& plan) {
  const int src_width = plan.reads_source() ? plan.src_width() : 0;
  return kMaxWidth / std::max(plan.dst_width(), src_width);
}

bool has_whole_vectors(const Plan& plan) {
  const int64_t lanes = lanes_of(plan);
  return plan.axes[0].size % lanes == 0 &&
         dst_alignment_bits(plan, 0, 1) % (lanes * plan.dst_width()) == 0;
}

bool src_follows(const Plan& plan) {
  return !plan.reads_source() || plan.axes[0].src_stride == plan.src_width();
}

// Whether the rows need no edges and no shifts.
bool has_even_rows(const Plan& plan) {
  if (!has_whole_vectors(plan)) return false;
  if (!plan.reads_source() || plan.axes[0].src_stride == 0) return true;
  return src_follows(plan) &&
         src_alignment_bits(plan, 0, 1) % (lanes_of(plan) * plan.src_width()) == 0;
}

bool takes_vectors(const Plan& plan) {
  const Element dst = plan.conversion.dst;
  if (plan.action == Action::Convert &&
      (dst.neg || plan.conversion.src.neg || has_unsigned_zero(dst.dtype)))
    return false;
  return plan.aligned && (plan.action != Action::Swap || plan.conversion.moves_bits());
}

bool rows_pay(const Plan& plan, const WalkLimits& limits) {
  if (!takes_vectors(plan) || plan.axes[0].dst_stride != plan.dst_width()) return false;
  if (plan.action == Action::Swap && !(src_follows(plan) && vectors_line_up(plan))) return false;
  return plan.axes.size() == 1 || has_whole_vectors(plan) ||
         plan.axes[0].size >= limits.min_ragged_row_vectors * lanes_of(plan);
}

int64_t row_bytes(const Plan& plan) { return plan.axes[0].size * plan.dst_width(); }

// A row of one value needs no shifts, so its vectors pay sooner.
bool has_short_ragged_rows(const Plan& plan) {
  const int64_t least = plan.axes[0].src_stride == 0 ? kLineBytes : 2 * kLineBytes;
  return plan.reads_source() && row_bytes(plan) < least && !has_even_rows(plan);
}

// In the destination.
bool runs_cut_sectors(const Plan& plan, int64_t run) {
  int64_t bits = plan.dst | run;
  for (const JointAxis& axis : plan.axes) bits |= axis.dst_stride > run ? axis.dst_stride : 0;
  return bits % kSectorBytes != 0;
}

// Wide elements need no vectors, and short rows that share sectors should be written in order.
bool has_short_wide_rows(const Plan& plan) {
  const int64_t least = plan.dst_width() == kMaxWidth ? kLineBytes : 8 * kLineBytes;
  return plan.action == Action::Copy && plan.dst_width() >= 8 && row_bytes(plan) < least &&
         runs_cut_sectors(plan, row_bytes(plan));
}

// A tile would load next to nothing, and has no neighbouring rows to join into longer runs.
bool spreads_values_over_lone_rows(const Plan& plan) {
  return plan.axes[0].src_stride == 0 && row_bytes(plan) >= kLineBytes &&
         bytes_between_gaps(plan) == row_bytes(plan);
}

// With few elements, latency is all: ragged or gathered vectors take longer than elements do.
bool is_too_small_for_rows(const Plan& plan, const WalkLimits& limits) {
  return has_short_ragged_rows(plan) ||
         (plan.count < 2 * limits.min_tile_count && !has_even_rows(plan));
}

// A thread that gathers its vector reads from other lines than its neighbours do.
bool gathers_too_far(const Plan& plan) {
  constexpr int kMostGatheredStride = 3;
  const int64_t stride = plan.axes[0].src_stride;
  return plan.action == Action::Copy && stride > std::max(plan.src_width(), kMostGatheredStride);
}

int64_t span_of(const Plan& plan, int64_t JointAxis::*stride) {
  int64_t bytes = 0;
  for (const JointAxis& axis : plan.axes) bytes += (axis.size - 1) * std::abs(axis.*stride);
  return bytes;
}

// Copies on which the best tile is no quicker than the Strided walk as a rule, and now and then
// much slower. `make fit-tiles` counts those that remain.
bool is_as_quick_by_elements(const Plan& plan) {
  constexpr int64_t kManyRepeats = 48;
  constexpr int64_t kShortRunBytes = 256;
  const int width = plan.dst_width();
  const int64_t run = bytes_between_gaps(plan);
  int64_t repeats = 1;
  int64_t least_stride = INT64_MAX;
  for (const JointAxis& axis : plan.axes) {
    repeats *= axis.src_stride == 0 ? axis.size : 1;
    if (axis.src_stride != 0) least_stride = std::min(least_stride, axis.src_stride);
  }
  // The caches serve a source that is read again and again, where each tile would load it anew.
  if (repeats >= kManyRepeats && width >= 4) return true;
  // Beside DRAM's read and write of each sector, it matters little how the source is read.
  const int64_t step = plan.axes[0].dst_stride;
  if (run < kSectorBytes) return repeats > 1 || (step > width && step >= kSectorBytes / 4);
  if (width >= 4 && run <= 2 * kSectorBytes && runs_cut_sectors(plan, run)) return true;
  if (scatters(plan)) return false;
  // Wide elements need no vectors, and a tile would load a sparse source's gaps too.
  if ((width >= 8 && !transposes(plan)) || (width >= 2 && least_stride >= 4 * width)) return true;
  // Ragged runs between wide gaps end in partial sectors, which DRAM takes best in their own order.
  return run < kShortRunBytes && (plan.dst | run) % kMaxWidth != 0 &&
         plan.axes[1].dst_stride >= run + kMaxWidth / 2;
}

// In the destination.
bool spans_a_sector(const JointAxis& axis) {
  return axis.dst_stride >= ceil_div<int64_t>(kSectorBytes, axis.size);
}

// The axis along which a warp's reads spread. It repeats each of them along any inside that.
const JointAxis& read_axis(const Plan& plan) {
  const JointAxis& inner = plan.axes[0];
  const bool repeats_briefly = inner.src_stride == 0 && !spans_a_sector(inner);
  return plan.axes[repeats_briefly && plan.axes.size() > 1 ? 1 : 0];
}

}  // namespace

bool transposes(const Plan& plan) {
  const int64_t stride = read_axis(plan).src_stride;
  return plan.reads_source() && std::ranges::any_of(plan.axes, [&](const JointAxis& axis) {
           return axis.src_stride != 0 && axis.src_stride < stride;
         });
}

bool scatters(const Plan& plan) {
  const JointAxis& inner = read_axis(plan);
  return transposes(plan) && inner.src_stride > kSectorBytes && spans_a_sector(inner);
}

int64_t bytes_between_gaps(const Plan& plan) {
  int64_t bytes = plan.dst_width();
  for (const JointAxis& axis : plan.axes) {
    if (axis.dst_stride != bytes) return bytes;
    bytes *= axis.size;
  }
  return INT64_MAX;
}

bool is_near(const JointAxes& axes) {
  int64_t reach = 0;
  for (const JointAxis& axis : axes) reach += reach_of(axis);
  return reach <= INT32_MAX;
}

bool writes_into_most_sectors(const Plan& plan) {
  constexpr int64_t kBytesThatL2Holds = 48 << 20;
  if (plan.walk == Walk::Reshape || plan.dst_width() > 4) return false;
  const int64_t span = span_of(plan, &JointAxis::dst_stride);
  return span > kBytesThatL2Holds && span <= plan.count * (kSectorBytes / 2) &&
         bytes_between_gaps(plan) < kSectorBytes;
}

// A tile's set-up and its barrier cost about half a microsecond. The less well the other walks suit
// a layout, the sooner that is repaid.
bool tiles_pay(const Plan& plan, const WalkLimits& limits) {
  constexpr int64_t kLongRowBytes = 1024;
  if (!takes_vectors(plan) || !plan.reads_source() || plan.action == Action::Add) return false;
  const JointAxis inner = plan.axes[0];
  const int dst_width = plan.dst_width();
  const int64_t least = limits.min_tile_count;
  if (plan.action == Action::Copy && is_as_quick_by_elements(plan)) return false;
  if (scatters(plan))
    return plan.count >= (std::max(dst_width, plan.src_width()) >= 4 ? least / 2 : least);
  // DRAM must read sectors that are written in part, and is quickest at that in their own order.
  if (bytes_between_gaps(plan) < kSectorBytes && plan.action != Action::Convert) return false;
  if (transposes(plan)) return plan.count >= 4 * least;
  if (inner.dst_stride != dst_width || plan.axes.size() == 1) return false;
  if (spreads_values_over_lone_rows(plan)) return false;
  const bool rows_suit = src_follows(plan) && has_even_rows(plan);
  if (row_bytes(plan) >= (rows_suit ? kLongRowBytes / 2 : kLongRowBytes)) return false;
  return rows_suit && row_bytes(plan) >= kMaxWidth
             ? plan.count * (dst_width + plan.src_width()) >= 32 * least
             : plan.count >= 8 * least;
}

bool suits_rows(const Plan& plan, const WalkLimits& limits) {
  return rows_pay(plan, limits) && !transposes(plan) && !has_short_ragged_rows(plan) &&
         !gathers_too_far(plan);
}

Walk repeated_walk(const Plan& plan, const WalkLimits& limits) {
  if (plan.walk == Walk::Reshape) return Walk::Reshape;
  if (!rows_pay(plan, limits)) return Walk::Strided;
  return plan.axes.size() == 1 && src_follows(plan) ? Walk::Dense : Walk::Rows;
}

void choose_walk(Plan& plan, const WalkLimits& limits) {
  if (plan.walk == Walk::Reshape) return;
  plan.walk = tiles_pay(plan, limits) ? Walk::Tile : repeated_walk(plan, limits);
  if (plan.walk == Walk::Rows && (transposes(plan) || gathers_too_far(plan) ||
                                  has_short_wide_rows(plan) || is_too_small_for_rows(plan, limits)))
    plan.walk = Walk::Strided;
}

}  // namespace blit::cuda
