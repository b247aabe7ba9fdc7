// Written by `make fit-tiles`.
#pragma once

#include "csrc/cuda/tile/cost.h"

namespace blit::cuda {

constexpr TileWeights kFittedWeights{
    .partial_sector = 3.530F,
    .read_run = 29.900F,
    .page_start = 0.126F,
    .set_up = 39.200F,
    .axis = 6.300F,
    .halo = 130.410F,
    .pass = 41.400F,
    .lane = 4.200F,
    .edge_lane = 11.200F,
    .cycles_per_instruction = 12.500F,
    .latency = 2.350F,
    .last_blocks = 0.515F,
};

}  // namespace blit::cuda
