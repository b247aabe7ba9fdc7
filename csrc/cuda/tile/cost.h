// Predicts how long a tile takes, well enough to rank the tiles of one Plan.
#pragma once

#include "csrc/cuda/tile/shape.h"

namespace blit::cuda {

constexpr int kMultiprocessors = 132;

inline bool has_long_set_up(const Plan& plan) {
  return plan.action == Action::Swap || plan.action == Action::Convert;
}

// For the move from one side to the other, on an H100.
class TileCost {
 public:
  TileCost(const PlanSide& to, const PlanSide& from, const TileShape& shape);

  // Infinite if shared memory cannot hold the tile.
  float microseconds(int threads) const;

 private:
  float blocks_;
  int64_t shared_bytes_;
  float memory_;  // Microseconds, were DRAM the only bound,
  float banks_;   // or shared memory.
  float set_up_;  // Instructions of a thread,
  float work_;    // and of a block.
  int64_t seats_;
};

}  // namespace blit::cuda
