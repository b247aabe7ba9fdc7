#pragma once

#include "csrc/core/batch.h"
#include "csrc/cpu/kernels.h"

namespace blit {

// Shares a batch out among the threads by elements, so that one large entry does not hold them up.
void run_on_host(const Batch& batch, cpu::ParallelFor parallel_for, cpu::Stores stores);
void run_on_host(const FormulaBatch& batch, cpu::ParallelFor parallel_for);

// In rounds of about `round_bytes`, each with a slice of every part. Parts that share cache lines
// then find them still in the cache, and on the same core.
void run_on_host(std::span<const Part> parts, int64_t round_bytes, cpu::ParallelFor parallel_for);

}  // namespace blit
