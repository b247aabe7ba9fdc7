// The routes between devices. transfer.cpp has dealt with overlap and graph capture.
#pragma once

#include "csrc/link/chain.h"
#include "csrc/link/transfer.h"

namespace blit::link {

void copy_over_host_link(Executor& executor, const Transfer& transfer);
void swap_over_host_link(Executor& executor, const Transfer& transfer);
void copy_between_gpus(Executor& executor, const Transfer& transfer);
void swap_between_gpus(Executor& executor, const Transfer& transfer);

// One transfer or a few, with the waits that the host's side calls for.
void dma_over_host_link(Executor& executor, const Transfer& transfer, const Pair& pair);
void dma_between_gpus(Executor& executor, const Transfer& transfer, const Pair& pair);

// The same work in the order of one side's memory, so that a piece of it is compact there.
struct Ordered {
  Pair pair;
  Axes repeats;  // Taken out of the pair, if that side is a broadcast source.
};

Ordered in_memory_order(const Pair& pair, int64_t JointAxis::*side);

}  // namespace blit::link
