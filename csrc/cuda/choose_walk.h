#pragma once

#include "csrc/core/planner.h"

namespace blit {

// Sets the quickest walk for a Plan whose axes are sorted by destination stride and merged.
void choose_walk(Plan& plan, const PlanLimits& limits);

// The walk for a Plan that one launch repeats at many places: no tiles, and no matter how small.
Walk repeated_walk(const Plan& plan, const PlanLimits& limits);

// Whether the source's nearest elements lie along another axis than the destination's.
bool transposes(const Plan& plan);

// Whether vectors beat single elements where tiles are no choice.
bool suits_rows(const Plan& plan, const PlanLimits& limits);

}  // namespace blit
