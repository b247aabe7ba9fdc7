#pragma once

#include "csrc/core/plan.h"

namespace blit::cuda {

struct WalkLimits {
  int64_t min_ragged_row_vectors = 4;  // Shorter unaligned rows would be mostly edges.
  int64_t min_tile_count = 1 << 17;    // For a transposition. Other thresholds are multiples.
};

// Sets the quickest walk for a Plan whose axes are sorted by destination stride and merged.
void choose_walk(Plan& plan, const WalkLimits& limits);

// The walk for a Plan that one launch repeats at many places: no tiles, and no matter how small.
Walk repeated_walk(const Plan& plan, const WalkLimits& limits);

// Whether the source's nearest elements lie along another axis than the destination's.
bool transposes(const Plan& plan);

// Whether vectors beat single elements where tiles are no choice.
bool suits_rows(const Plan& plan, const WalkLimits& limits);

}  // namespace blit::cuda
