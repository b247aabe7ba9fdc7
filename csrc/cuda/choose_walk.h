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

// Whether it does so badly that each thread of a warp would read a sector of its own.
bool scatters(const Plan& plan);

// The length of the destination's runs, or INT64_MAX if it is all one.
int64_t bytes_between_gaps(const Plan& plan);

// Whether a large one fills no sector, and skips few. DRAM must then read all that the destination
// spans, and does so sooner if it is asked ahead.
bool writes_into_most_sectors(const Plan& plan);

inline int64_t reach_of(const JointAxis& axis) {
  return (axis.size - 1) * std::max(axis.dst_stride, std::abs(axis.src_stride));
}

// Whether offsets of 32 bits will do.
bool is_near(const JointAxes& axes);

// Whether tiles are the quickest walk.
bool tiles_pay(const Plan& plan, const WalkLimits& limits);

// Whether vectors beat single elements where tiles are no choice.
bool suits_rows(const Plan& plan, const WalkLimits& limits);

}  // namespace blit::cuda
