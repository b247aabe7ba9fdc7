// Scattering by key, in two launches, so that of equal keys the last wins every time. In the first,
// each entry raises its key's bucket in a hash table to its own number. In the second, each
// bucket that is taken writes the value of the entry that it names.
#pragma once

#include "csrc/core/hash.h"
#include "csrc/cuda/strided.cuh"

namespace blit::cuda {

using Atomic64 = unsigned long long;  // What CUDA's atomics take, which uint64_t is not.

BLIT_DEVICE int64_t thread_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

struct Keys {
  const int64_t* keys;
  int64_t count;
  int64_t limit;

  BLIT_DEVICE bool valid(int64_t entry) const { return keys[entry] >= 0 && keys[entry] < limit; }
};

// A bucket holds 0, or one more than the last entry with its key.
struct LastEntries {
  Atomic64* buckets;
  int buckets_log2;

  BLIT_DEVICE void insert(const int64_t* keys, int64_t entry) const {
    const uint64_t mask = (uint64_t{1} << buckets_log2) - 1;
    uint64_t bucket = first_bucket(keys[entry], buckets_log2);
    for (;; bucket = (bucket + 1) & mask) {
      const Atomic64 holder =
          atomicCAS(buckets + bucket, Atomic64{0}, static_cast<Atomic64>(entry + 1));
      if (holder == 0) return;
      if (keys[holder - 1] == keys[entry]) break;
    }
    atomicMax(buckets + bucket, static_cast<Atomic64>(entry + 1));
  }
};

static __global__ void find_invalid_key_kernel(Keys keys, Atomic64* result) {
  const int64_t entry = thread_index();
  if (entry < keys.count && !keys.valid(entry)) atomicMin(result, static_cast<Atomic64>(entry));
}

static __global__ void find_last_entries_kernel(Keys keys, LastEntries table) {
  const int64_t entry = thread_index();
  if (entry < keys.count && keys.valid(entry)) table.insert(keys.keys, entry);
}

template <int Width>
__global__ void scatter_kernel(const __grid_constant__ LayoutMap dst, Keys keys, LastEntries table,
                               Address values) {
  const int64_t bucket = thread_index();
  if (bucket >> table.buckets_log2 != 0 || table.buckets[bucket] == 0) return;
  const auto entry = static_cast<int64_t>(table.buckets[bucket] - 1);
  const Address address = dst(keys.keys[entry]);
  store_element(address, address % Width == 0, Vector<Width, 1>::load(values + entry * Width));
}

inline void launch_scatter(const Layout& dst, Keys keys, Address values, Address table,
                           int64_t buckets, const Launcher& launcher) {
  const int64_t threads = launcher.tuning.strided_threads;
  const LastEntries entries{pointer_at<Atomic64>(table),
                            std::countr_zero(static_cast<uint64_t>(buckets))};
  launch(find_last_entries_kernel, ceil_div(keys.count, threads), threads, 0, launcher, keys,
         entries);
  visit_width(dst.element.width(), [&](auto width) {
    launch(scatter_kernel<decltype(width)::value>, ceil_div(buckets, threads), threads, 0, launcher,
           LayoutMap(dst), keys, entries, values);
  });
}

}  // namespace blit::cuda
