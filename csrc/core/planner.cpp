#include "csrc/core/planner.h"

#include <algorithm>

namespace blit {
namespace {

// Copies and swaps move words of any width: the widest that every address and the shared run
// allow. For a misaligned tensor that is narrower than its dtype.
void resize_element(Plan& plan) {
  int64_t run_bytes = plan.dst_width();
  if (!plan.axes.empty() && plan.axes[0].dst_stride == run_bytes &&
      plan.axes[0].src_stride == run_bytes) {
    run_bytes *= plan.axes.take(0).size;
  }
  const int64_t bits =
      dst_alignment_bits(plan, 0, 0) | src_alignment_bits(plan, 0, 0) | run_bytes | kMaxWidth;
  const int64_t width = bits & -bits;
  if (run_bytes > width) plan.axes.insert(0, {run_bytes / width, width, width});
  plan.conversion.dst = plan.conversion.src = {raw_dtype(static_cast<int>(width))};
}

void split(Plan& plan, const PlanLimits& limits, const PlanSink& sink) {
  if (plan.axes.empty()) {
    plan.axes.push_back({1, plan.dst_width(), plan.src_width()});
  }
  plan.count = count_of(plan.axes);
  if (plan.count <= limits.max_count) {
    plan.walk = Walk::Strided;
    plan.aligned = dst_alignment_bits(plan, 0, 0) % plan.dst_width() == 0 &&
                   (!plan.reads_source() || src_alignment_bits(plan, 0, 0) % plan.src_width() == 0);
    sink(plan);
    return;
  }
  // Cutting the longest axis keeps the runs long.
  int longest = 0;
  for (int i = 1; i < plan.axes.size(); ++i) {
    if (plan.axes[i].size >= plan.axes[longest].size) longest = i;
  }
  const JointAxis axis = plan.axes[longest];
  const int64_t cut = halfway(axis.size);
  for (const int64_t begin : {int64_t{0}, cut}) {
    Plan piece = plan;
    piece.dst += begin * axis.dst_stride;
    piece.src += begin * axis.src_stride;
    piece.axes[longest].size = begin == 0 ? cut : axis.size - cut;
    if (piece.axes[longest].size == 1) piece.axes.take(longest);
    split(piece, limits, sink);
  }
}

void finish(Plan& plan, const PlanLimits& limits, const PlanSink& sink) {
  sort_and_merge(plan.axes, &JointAxis::dst_stride);
  const bool has_two_sides = plan.action == Action::Copy || plan.action == Action::Swap;
  if (has_two_sides && plan.conversion.moves_bits()) resize_element(plan);
  split(plan, limits, sink);
}

Plan start(Action action, Conversion conversion) {
  Plan plan;
  plan.action = action;
  plan.conversion = conversion;
  return plan;
}

Plan reshape_plan(Action action, const Pair& pair) {
  Plan plan = start(action, pair.conversion());
  plan.walk = Walk::Reshape;
  plan.dst = pair.dst.data;
  plan.src = pair.src.data;
  plan.count = pair.count;
  const Layout dst = trimmed(pair.dst, pair.count);
  for (const Axis& axis : dst.axes) plan.axes.push_back({axis.size, axis.stride, 0});
  plan.src_axes = trimmed(pair.src, pair.count).axes;
  int64_t src_bits = plan.src;
  for (const Axis& axis : plan.src_axes) src_bits |= axis.stride;
  plan.aligned =
      dst_alignment_bits(plan, 0, 0) % plan.dst_width() == 0 && src_bits % plan.src_width() == 0;
  return plan;
}

void plan_pair(Action action, const Pair& pair, const PlanLimits& limits, const PlanSink& sink) {
  const std::optional<JointAxes> axes = common_axes(pair);
  if (!axes) {
    Plan plan = reshape_plan(action, pair);
    return sink(plan);
  }
  for_each_box(*axes, 0, pair.count, [&](const Box& box) {
    Plan plan = start(action, pair.conversion());
    plan.dst = pair.dst.address_at(box.position);
    plan.src = pair.src.address_at(box.position);
    plan.axes = axes_of(box, *axes);
    plan.formula = pair.formula;
    plan.formula_origin = pair.dst.data - pair.formula_offset * plan.dst_width();
    finish(plan, limits, sink);
  });
}

}  // namespace

std::optional<JointAxes> common_axes(const Pair& pair) {
  JointAxes axes;
  if (pair.count == 1) return axes;
  int dst_index = 0;
  int src_index = 0;
  Axis dst = pair.dst.axes[0];
  Axis src = pair.src.axes[0];
  // An axis that outlasts the count never wraps, so its size does not have to divide.
  for (int64_t left = pair.count;;) {
    const int64_t size = std::min({dst.size, src.size, left});
    axes.push_back({size, dst.stride, src.stride});
    if (size == left) return axes;
    const auto advance = [&](Axis& axis, int& index, const Layout& layout) {
      if (axis.size < left && axis.size % size != 0) return false;
      axis = axis.size == size ? layout.axes[++index]
                               : Axis{(axis.size - 1) / size + 1, axis.stride * size};
      return true;
    };
    if (!advance(dst, dst_index, pair.dst) || !advance(src, src_index, pair.src)) {
      return std::nullopt;
    }
    left = (left - 1) / size + 1;
  }
}

void sort_and_merge(JointAxes& axes, int64_t JointAxis::*stride) {
  std::sort(axes.begin(), axes.end(),
            [&](const JointAxis& a, const JointAxis& b) { return a.*stride < b.*stride; });
  int kept = 0;
  for (const JointAxis axis : axes) {
    if (axis.size == 1) continue;
    JointAxis& last = axes[std::max(kept - 1, 0)];
    if (kept > 0 && Layout::continues({last.size, last.dst_stride}, axis.dst_stride) &&
        Layout::continues({last.size, last.src_stride}, axis.src_stride)) {
      last.size *= axis.size;
    } else {
      axes[kept++] = axis;
    }
  }
  axes.truncate(kept);
}

void plan_copy(const Pair& pair, const PlanLimits& limits, const PlanSink& sink) {
  const Action cast = pair.formula ? Action::Convert : Action::Cast;
  plan_pair(pair.conversion().moves_bits() ? Action::Copy : cast, pair, limits, sink);
}

void plan_swap(const Pair& pair, const PlanLimits& limits, const PlanSink& sink) {
  plan_pair(Action::Swap, pair, limits, sink);
}

void plan_update(const Update& update, const PlanLimits& limits, const PlanSink& sink) {
  Plan plan = start(update.action, {update.dst.element, update.dst.element});
  plan.dst = update.dst.data;
  plan.src = update.action == Action::Add ? plan.dst : 0;
  plan.value = update.value;
  plan.step = update.step;
  int64_t position_stride = 1;
  for (const Axis& axis : update.dst.axes) {
    if (axis.stride == 0) continue;  // Only a fill can have such an axis, and once is enough.
    const int64_t src_stride = update.action == Action::Add        ? axis.stride
                               : update.action == Action::Sequence ? position_stride
                                                                   : 0;
    plan.axes.push_back({axis.size, axis.stride, src_stride});
    position_stride *= axis.size;
  }
  finish(plan, limits, sink);
}

}  // namespace blit
