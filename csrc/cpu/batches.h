#pragma once

#include "csrc/core/batch.h"
#include "csrc/cpu/kernels.h"

namespace blit::cpu {

// Shares a batch out among the threads by elements, so that one large entry does not hold them up.
void run(const Batch& batch, ParallelFor parallel_for, Stores stores);
void run(const FormulaBatch& batch, ParallelFor parallel_for);

// In rounds of about `round_bytes`, each with a slice of every part. Parts that share cache lines
// then find them still in the cache, and on the same core.
void run(std::span<const Part> parts, int64_t round_bytes, ParallelFor parallel_for);

}  // namespace blit::cpu
