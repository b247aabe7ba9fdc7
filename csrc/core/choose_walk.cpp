#include "csrc/core/choose_walk.h"

namespace blit {
namespace {

constexpr int kNoAxis = -1;

int find_axis(const JointAxes& axes, int64_t JointAxis::*side, int64_t stride) {
  for (int i = 0; i < axes.size(); ++i) {
    if (axes[i].*side == stride) return i;
  }
  return kNoAxis;
}

// A swap writes both sides in vectors, so their boundaries must fall on the same elements.
bool vectors_line_up(const Plan& plan) {
  int64_t differences = plan.dst ^ plan.src;
  for (const JointAxis& axis : plan.axes) differences |= axis.dst_stride ^ axis.src_stride;
  return differences % kMaxWidth == 0;
}

bool rows_pay(const Plan& plan, const PlanLimits& limits) {
  const int dst_width = plan.dst_element.width();
  const int src_width = plan.reads_source() ? plan.src_element.width() : 0;
  const int64_t lanes = kMaxWidth / std::max(dst_width, src_width);
  const int64_t run = plan.axes[0].size;
  const bool whole_vectors =
      run % lanes == 0 && dst_alignment_bits(plan, 0, 1) % (lanes * dst_width) == 0;
  return plan.axes.size() == 1 || whole_vectors || run >= limits.min_ragged_row_vectors * lanes;
}

// `turn` is the axis along which the source is contiguous.
bool is_packed(const Plan& plan, int turn, const PlanLimits& limits) {
  const JointAxis& inner = plan.axes[0];
  const JointAxis& other = plan.axes[turn];
  if (plan.action == Action::Swap || inner.size * other.size < limits.min_packed_count)
    return false;
  const int64_t pitch = inner.src_stride / plan.src_element.width();
  const bool to_planes = other.size <= pitch && pitch <= limits.max_packed_channels;
  const bool from_planes = inner.size <= limits.max_packed_channels &&
                           other.dst_stride == inner.size * plan.dst_element.width();
  return to_planes || from_planes;
}

// The axes that continue one side's contiguous memory.
struct Run {
  int64_t JointAxis::*side;
  JointAxes axes;
  int64_t length;

  Run(int64_t JointAxis::*side, JointAxis first) : side(side), axes{first}, length(first.size) {}

  bool extend(JointAxes& unclaimed, int64_t enough) {
    if (length >= enough) return false;
    const int next = find_axis(unclaimed, side, length * (axes[0].*side));
    if (next == kNoAxis) return false;
    axes.push_back(unclaimed.take(next));
    length *= axes.back().size;
    return true;
  }
};

bool try_transposition(Plan& plan, int turn, const PlanLimits& limits) {
  const bool packed = is_packed(plan, turn, limits);
  JointAxes unclaimed = plan.axes;
  Run src_run(&JointAxis::src_stride, unclaimed.take(turn));
  Run dst_run(&JointAxis::dst_stride, unclaimed.take(0));
  for (bool growing = !packed; growing;) {
    // An axis may continue both runs, and then the shorter one needs it more.
    Run& shorter = dst_run.length <= src_run.length ? dst_run : src_run;
    Run& longer = &shorter == &dst_run ? src_run : dst_run;
    growing = shorter.extend(unclaimed, limits.enough_transpose_run) ||
              longer.extend(unclaimed, limits.enough_transpose_run);
  }
  if (!packed && std::min(dst_run.length, src_run.length) < limits.min_transpose_run) return false;

  plan.walk = packed ? Walk::Packed : Walk::Transpose;
  plan.dst_run_rank = dst_run.axes.size();
  plan.src_run_rank = src_run.axes.size();
  plan.axes = dst_run.axes;
  for (const JointAxis& axis : src_run.axes) plan.axes.push_back(axis);
  for (const JointAxis& axis : unclaimed) plan.axes.push_back(axis);
  return true;
}

}  // namespace

void choose_walk(Plan& plan, const PlanLimits& limits) {
  const int dst_width = plan.dst_element.width();
  const int src_width = plan.src_element.width();
  plan.walk = Walk::Strided;
  plan.aligned = dst_alignment_bits(plan, 0, 0) % dst_width == 0 &&
                 (!plan.reads_source() || src_alignment_bits(plan, 0, 0) % src_width == 0);
  const JointAxis inner = plan.axes[0];
  if (!plan.aligned || inner.dst_stride != dst_width) return;

  const bool swap = plan.action == Action::Swap;
  if (swap && !(plan.dst_element == plan.src_element)) return;

  const bool src_follows = !plan.reads_source() || inner.src_stride == src_width;
  if (!src_follows && inner.src_stride != 0) {
    const int turn = find_axis(plan.axes, &JointAxis::src_stride, src_width);
    if (turn != kNoAxis && try_transposition(plan, turn, limits)) return;
  }
  if (swap && !(src_follows && vectors_line_up(plan))) return;
  if (rows_pay(plan, limits)) {
    plan.walk = plan.axes.size() == 1 && src_follows ? Walk::Dense : Walk::Rows;
  }
}

}  // namespace blit
