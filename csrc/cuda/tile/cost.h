// Predicts how long a tile takes, well enough to rank the tiles of one Plan.
#pragma once

#include "csrc/cuda/device_facts.h"
#include "csrc/cuda/tile/shape.h"

namespace blit::cuda {

// What `make fit-tiles` fits. They rank tiles, and are no true counts.
struct TileWeights {
  // Losses in DRAM, as the bytes that take as long.
  float partial_sector;  // For each byte that a written run leaves of its sectors.
  float read_run;
  float page_start;  // A run's first bytes come slower.
  // Instructions.
  float set_up;
  float axis;
  float halo;
  float pass;  // Threads set up again for each pass over the seats.
  float lane;
  float edge_lane;
  // Waiting.
  float cycles_per_instruction;  // Of one warp, on a full multiprocessor.
  float latency;                 // In microseconds.
  float last_blocks;             // The share of a block by which the end is uneven.
};

// What the move from one side to the other asks of a GPU.
class TileCost {
 public:
  TileCost(const PlanSide& to, const PlanSide& from, const TileShape& shape);

  // Infinite if shared memory cannot hold the tile.
  float microseconds(int threads, const DeviceFacts& device, const TileWeights& weights) const;

 private:
  // Of the whole Plan.
  float blocks_ = 1;
  float bytes_;
  float partial_sector_bytes_;
  float read_runs_;
  float page_start_bytes_;
  // Of one block.
  int64_t shared_bytes_;
  int64_t seats_;
  float axes_ = 0;
  bool has_halo_;
  Action action_;
  float lanes_;
  float edge_lanes_;
};

}  // namespace blit::cuda
