#include "ops/drop_in/tally.h"

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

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
    "another kernel has been registered",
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

struct Tally {
  Shard shards[32];
  std::atomic<size_t> threads;
  pid_t owner;
};

std::atomic<Tally*> current;  // Never unmapped, since another thread may be counting.
thread_local std::optional<size_t> own_shard;

Shard& shard_of_this_thread() {
  Tally& tally = *current;
  if (!own_shard) own_shard = tally.threads++ % std::size(tally.shards);
  return tally.shards[*own_shard];
}

Tally* new_tally() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { own_shard.reset(); });
  void* memory =
      mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return new (memory) Tally{{}, {}, getpid()};
}

}  // namespace

const char* name_of(Operator op) { return kOperators[static_cast<size_t>(op)]; }

void tally(Operator op, const Outcome& outcome) {
  const size_t column = outcome.declined ? kRouteCount + static_cast<size_t>(*outcome.declined)
                                         : static_cast<size_t>(outcome.route);
  Count& count = shard_of_this_thread().counts[static_cast<size_t>(op)][column];
  count.calls.fetch_add(1, std::memory_order_relaxed);
  if (!outcome.declined) count.bytes.fetch_add(outcome.bytes, std::memory_order_relaxed);
}

void clear_tally() {
  if (current == nullptr || current.load()->owner != getpid()) current = new_tally();
  for (Shard& shard : current.load()->shards) {
    for (auto& row : shard.counts) {
      for (Count& count : row) count.calls = count.bytes = 0;
    }
  }
}

c10::List<TallyRow> tally_rows() {
  c10::List<TallyRow> rows;
  const Tally* tally = current;
  for (size_t op = 0; tally != nullptr && op < std::size(kOperators); ++op) {
    for (size_t column = 0; column < kOutcomes; ++column) {
      int64_t calls = 0;
      int64_t bytes = 0;
      for (const Shard& shard : tally->shards) {
        calls += shard.counts[op][column].calls;
        bytes += shard.counts[op][column].bytes;
      }
      if (calls == 0) continue;
      const bool served = column < kRouteCount;
      rows.push_back(
          {kOperators[op], served,
           served ? blit::name_of(static_cast<Route>(column)) : kReasons[column - kRouteCount],
           calls, bytes});
    }
  }
  return rows;
}

}  // namespace blit::drop_in
