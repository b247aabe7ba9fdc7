// Turns layouts into Plans: pair the axes, sort, merge, resize the element, split.
#pragma once

#include <functional>
#include <optional>

#include "csrc/core/plan.h"

namespace blit {

struct PlanLimits {
  int64_t max_count = int64_t{1} << 30;  // Of one Plan, so that kernels can index in 32 bits.
};

// A Plan comes with a walk that suits any layout. cuda::choose_walk() may give it a quicker one.
using PlanSink = std::function<void(Plan&)>;

// The first `count` elements of two layouts, matched in row-major order.
struct Pair {
  Layout dst;
  Layout src;
  int64_t count;
  std::shared_ptr<const Formula> formula{};
  int64_t formula_offset{};  // Of dst's first element, in the formula's destination.

  Conversion conversion() const { return {dst.element, src.element, formula != nullptr}; }
};

// Axes that describe both sides, of which the pair covers a prefix. Shapes such as a padded 2 x 3
// and a padded 3 x 2 have none.
std::optional<JointAxes> common_axes(const Pair& pair);

// Sorts by one side's strides and merges the neighbours that both sides allow.
void sort_and_merge(JointAxes& axes, int64_t JointAxis::*stride);

// Plans may run in any order, so the two sides must not overlap.
void plan_copy(const Pair& pair, const PlanLimits& limits, const PlanSink& sink);
void plan_swap(const Pair& pair, const PlanLimits& limits, const PlanSink& sink);

// A Fill, Add or Sequence.
struct Update {
  Action action;
  Layout dst;
  Operand value;
  uint64_t step = 0;
};

void plan_update(const Update& update, const PlanLimits& limits, const PlanSink& sink);

}  // namespace blit
