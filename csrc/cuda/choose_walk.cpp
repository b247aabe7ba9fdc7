#include "csrc/cuda/choose_walk.h"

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

bool has_short_ragged_rows(const Plan& plan) {
  constexpr int64_t kShortRowBytes = 256;
  return plan.reads_source() && plan.axes[0].size * plan.dst_width() < kShortRowBytes &&
         !has_even_rows(plan);
}

// A tile's set-up and its barrier cost about half a microsecond. The less well the other walks suit
// a layout, the sooner that is repaid.
bool tiles_pay(const Plan& plan, const WalkLimits& limits) {
  constexpr int64_t kSectorBytes = 32;
  constexpr int64_t kLongRowBytes = 2048;
  if (!takes_vectors(plan) || !plan.reads_source() || plan.action == Action::Add) return false;
  const JointAxis inner = plan.axes[0];
  const int dst_width = plan.dst_width();
  const int64_t least = limits.min_tile_count;
  if (transposes(plan)) {
    const bool scatters = inner.src_stride > kSectorBytes && inner.size * dst_width >= kSectorBytes;
    if (!scatters) return plan.count >= 2 * least;
    return plan.count >= (std::max(dst_width, plan.src_width()) >= 4 ? least / 2 : least);
  }
  if (inner.dst_stride != dst_width || plan.axes.size() == 1) return false;
  const bool rows_suit = src_follows(plan) && has_even_rows(plan);
  if (inner.size * dst_width >= (rows_suit ? kLongRowBytes / 4 : kLongRowBytes)) return false;
  if (!rows_pay(plan, limits) || has_short_ragged_rows(plan) || inner.size * dst_width < kMaxWidth)
    return plan.count >= 2 * least;
  if (!has_even_rows(plan) && plan.count >= 4 * least) return true;
  return plan.count * (dst_width + plan.src_width()) >= 32 * least;
}

// With few elements, latency is all: ragged or gathered vectors take longer than elements do.
bool is_too_small_for_rows(const Plan& plan, const WalkLimits& limits) {
  return has_short_ragged_rows(plan) ||
         (plan.count < 2 * limits.min_tile_count && !has_even_rows(plan));
}

}  // namespace

bool transposes(const Plan& plan) {
  return plan.reads_source() && std::ranges::any_of(plan.axes, [&](const JointAxis& axis) {
           return axis.src_stride != 0 && axis.src_stride < plan.axes[0].src_stride;
         });
}

bool suits_rows(const Plan& plan, const WalkLimits& limits) {
  return rows_pay(plan, limits) && !transposes(plan) && !has_short_ragged_rows(plan);
}

Walk repeated_walk(const Plan& plan, const WalkLimits& limits) {
  if (plan.walk == Walk::Reshape) return Walk::Reshape;
  if (!rows_pay(plan, limits)) return Walk::Strided;
  return plan.axes.size() == 1 && src_follows(plan) ? Walk::Dense : Walk::Rows;
}

void choose_walk(Plan& plan, const WalkLimits& limits) {
  if (plan.walk == Walk::Reshape) return;
  plan.walk = tiles_pay(plan, limits) ? Walk::Tile : repeated_walk(plan, limits);
  if (plan.walk == Walk::Rows && (transposes(plan) || is_too_small_for_rows(plan, limits)))
    plan.walk = Walk::Strided;
}

}  // namespace blit::cuda
