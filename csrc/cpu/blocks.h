#pragma once

#include "csrc/core/batch.h"
#include "csrc/core/planner.h"
#include "csrc/cpu/kernels.h"

namespace blit::cpu {

// The indexed blocks of layers that are laid out alike.
struct BlockBatch {
  Pair block;  // Its addresses do not count.
  BlockIndex dst;
  BlockIndex src;
  int64_t entries;
  std::vector<LayerOrigin> layers;  // Where each has its block 0.
};

// Shares the blocks out among the threads, each whole. Its scratch does not grow with their number.
void run(const BlockBatch& batch, const PlanLimits& limits, ParallelFor parallel_for);

}  // namespace blit::cpu
