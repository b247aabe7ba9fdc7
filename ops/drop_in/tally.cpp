#include "ops/drop_in/tally.h"

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

namespace blit::drop_in {
namespace {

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
  Count counts[kOutcomes];
};
constexpr size_t kShards = 32;

// In memory that forked processes share. It is never unmapped, since a thread may be counting.
struct alignas(64) Tally {
  std::atomic<size_t> threads;
  pid_t owner;

  std::span<Shard, kShards> shards_of(size_t op) {
    return std::span<Shard, kShards>(reinterpret_cast<Shard*>(this + 1) + op * kShards, kShards);
  }
};

std::atomic<Tally*> current;
thread_local std::optional<size_t> own_shard;

Tally* new_tally(size_t operators) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { own_shard.reset(); });
  void* memory = mmap(nullptr, sizeof(Tally) + operators * kShards * sizeof(Shard),
                      PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return new (memory) Tally{{}, getpid()};
}

}  // namespace

void tally(size_t op, const Outcome& outcome) {
  Tally& tally = *current;
  if (!own_shard) own_shard = tally.threads++ % kShards;
  const size_t column = outcome.declined ? kRouteCount + static_cast<size_t>(*outcome.declined)
                                         : static_cast<size_t>(outcome.route);
  Count& count = tally.shards_of(op)[*own_shard].counts[column];
  count.calls.fetch_add(1, std::memory_order_relaxed);
  if (!outcome.declined) count.bytes.fetch_add(outcome.bytes, std::memory_order_relaxed);
}

void clear_tally(size_t operators) {
  if (current == nullptr || current.load()->owner != getpid()) current = new_tally(operators);
  for (size_t op = 0; op < operators; ++op) {
    for (Shard& shard : current.load()->shards_of(op)) {
      for (Count& count : shard.counts) count.calls = count.bytes = 0;
    }
  }
}

c10::List<TallyRow> tally_rows(const std::vector<std::string>& operators) {
  c10::List<TallyRow> rows;
  Tally* const tally = current;
  for (size_t column = 0; tally != nullptr && column < kOutcomes; ++column) {
    for (size_t op = 0; op < operators.size(); ++op) {
      int64_t calls = 0;
      int64_t bytes = 0;
      for (const Shard& shard : tally->shards_of(op)) {
        calls += shard.counts[column].calls;
        bytes += shard.counts[column].bytes;
      }
      if (calls == 0) continue;
      const bool served = column < kRouteCount;
      rows.push_back({operators[op], served,
                      served ? name_of(static_cast<Route>(column)) : kReasons[column - kRouteCount],
                      calls, bytes});
    }
  }
  return rows;
}

}  // namespace blit::drop_in
