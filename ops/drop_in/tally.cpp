#include "ops/drop_in/tally.h"

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>

#include <atomic>

namespace blit::drop_in {
namespace {

constexpr const char* kOperators[] = {"copy_", "_foreach_copy_", "cat", "roll", "flip"};
constexpr const char* kReasons[] = {
    "too small",
    "PyTorch is as fast",
    "not a plain CPU or CUDA tensor",
    "a dtype or cast that PyTorch may treat differently",
    "several GPUs, or a mix of devices",
    "unusual or bad arguments",
    "the tensors may overlap",
    "PyTorch's ordering must be kept",
    "an error, such as no memory for scratch",
};
static_assert(std::size(kReasons) == static_cast<size_t>(Reason::Failure) + 1);
constexpr size_t kOutcomes = kRouteCount + std::size(kReasons);

struct Count {
  std::atomic<int64_t> calls;
  std::atomic<int64_t> bytes;
};

// Threads that count tiny calls in one cache line would slow each other down.
struct alignas(64) Shard {
  Count counts[std::size(kOperators)][kOutcomes];
};
Shard shards[16];

Shard& shard_of_this_thread() {
  static std::atomic<size_t> threads;
  thread_local Shard& shard = shards[threads++ % std::size(shards)];
  return shard;
}

}  // namespace

void tally(Operator op, const Outcome& outcome) {
  const size_t column = outcome.declined ? kRouteCount + static_cast<size_t>(*outcome.declined)
                                         : static_cast<size_t>(outcome.route);
  Count& count = shard_of_this_thread().counts[static_cast<size_t>(op)][column];
  count.calls.fetch_add(1, std::memory_order_relaxed);
  if (!outcome.declined) count.bytes.fetch_add(outcome.bytes, std::memory_order_relaxed);
}

void clear_tally() {
  for (Shard& shard : shards) {
    for (auto& row : shard.counts) {
      for (Count& count : row) count.calls = count.bytes = 0;
    }
  }
}

c10::List<TallyRow> tally_rows() {
  c10::List<TallyRow> rows;
  for (size_t op = 0; op < std::size(kOperators); ++op) {
    for (size_t column = 0; column < kOutcomes; ++column) {
      int64_t calls = 0;
      int64_t bytes = 0;
      for (const Shard& shard : shards) {
        calls += shard.counts[op][column].calls;
        bytes += shard.counts[op][column].bytes;
      }
      if (calls == 0) continue;
      const bool served = column < kRouteCount;
      rows.push_back({kOperators[op], served,
                      served ? name_of(static_cast<Route>(column)) : kReasons[column - kRouteCount],
                      calls, bytes});
    }
  }
  return rows;
}

}  // namespace blit::drop_in
