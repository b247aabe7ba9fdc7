#pragma once

#include "csrc/core/planner.h"

namespace blit {

// Sets the cheapest walk for a Plan whose axes are sorted by destination stride and merged, and
// puts the axes in the order that the walk expects.
void choose_walk(Plan& plan, const PlanLimits& limits);

}  // namespace blit
