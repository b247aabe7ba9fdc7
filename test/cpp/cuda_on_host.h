// Runs the kernels' own source on host threads, where the sanitizers can see it. Include it first.
// It is a test aid, and no substitute for a run on a GPU.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <vector>

#include "csrc/cuda/kernels.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own names.
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define BLIT_DEVICE inline

namespace blit::cuda {

using std::max;
using std::min;

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

struct Dim {
  unsigned x;
};

inline thread_local Dim threadIdx;
inline thread_local Dim blockIdx;
inline Dim blockDim;
inline Dim gridDim;
inline pthread_barrier_t block_barrier;  // ThreadSanitizer misreports std::barrier.
inline char* block_shared_memory;

inline void __syncthreads() { pthread_barrier_wait(&block_barrier); }
inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t{high} << 32 | low) >> (shift % 32);
}
inline uint32_t __funnelshift_lc(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t{high} << 32 | low) << min(shift, 32U) >> 32;
}
inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (int byte = 0; byte < 4; ++byte) {
    const uint32_t selector = selectors >> (4 * byte) & 7;
    result |= ((uint64_t{high} << 32 | low) >> (8 * selector) & 0xFF) << (8 * byte);
  }
  return result;
}

inline int __popc(uint32_t bits) { return std::popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }

inline uint32_t __vmaxu2(uint32_t a, uint32_t b) {
  return max(a >> 16, b >> 16) << 16 | max(a & 0xFFFF, b & 0xFFFF);
}

template <class T>
T atomicCAS(T* address, T expected, T value) {
  __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

template <class T>
void atomicMax(T* address, T value) {
  for (T seen = 0; (seen = atomicCAS(address, seen, std::max(seen, value))) < value;) {
  }
}

template <class T>
void atomicMin(T* address, T value) {
  for (T seen = ~T{0}; (seen = atomicCAS(address, seen, std::min(seen, value))) > value;) {
  }
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

using Shared = uint32_t;

inline Shared shared_memory() { return 0; }

template <class T>
T* shared_at(Shared address) {
  return reinterpret_cast<T*>(block_shared_memory + address);
}

inline uint32_t add_up_to(uint32_t a, uint32_t b, uint32_t most) { return min(a + b, most); }

inline void copy_aligned(void* to, const void* from, int bytes, Address address) {
  if (address % bytes != 0) throw std::logic_error("a misaligned access");
  std::memcpy(to, from, bytes);
}

template <int Bytes>
void load_global(uint32_t* words, Address address) {
  copy_aligned(words, pointer_at(address), Bytes, address);
}

inline uint32_t load_global_once(Address address) {
  uint32_t word = 0;
  load_global<sizeof(word)>(&word, address);
  return word;
}

template <int Bytes>
void store_global(Address address, const uint32_t* words) {
  copy_aligned(pointer_at(address), words, Bytes, address);
}

inline void start_copy_to_shared(Shared to, Address from, bool /*prefetch*/) {
  if ((to | from) % sizeof(uint4) != 0) throw std::logic_error("a misaligned access");
  std::memcpy(shared_at<uint4>(to), pointer_at(from), sizeof(uint4));
}

inline uint32_t peek_global(Address address) {
  return __atomic_load_n(pointer_at<uint32_t>(address), __ATOMIC_RELAXED);
}

template <class T>
T exchange_in_warp(T value, unsigned distance) {
  static T offered[1024];
  offered[threadIdx.x] = value;
  __syncthreads();
  const T other = offered[threadIdx.x ^ distance];
  __syncthreads();
  return other;
}

inline void touch_global(Address address) {
  [[maybe_unused]] const char byte = *pointer_at<volatile char>(address);
}

inline void prefetch_global(Address address) { touch_global(address); }

inline void await_earlier_kernels() {}

inline void finish_copies_to_shared() {}

// A block's threads run at once, and the blocks one after another.
template <Start = Start::AfterEarlierWork, class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), int64_t blocks, int64_t threads, int64_t shared_bytes,
            const Launcher& /*launcher*/, const Arguments&... arguments) {
  if (shared_bytes > 48 << 10 || threads > 1024) throw std::logic_error("too large a block");
  std::vector<char> shared(shared_bytes, '?');
  block_shared_memory = shared.data();
  blockDim.x = threads;
  gridDim.x = blocks;
  pthread_barrier_init(&block_barrier, nullptr, threads);
  std::vector<std::jthread> block;
  for (unsigned thread = 0; thread < threads; ++thread) {
    block.emplace_back([&, thread] {
      threadIdx.x = thread;
      for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        kernel(arguments...);
        __syncthreads();
      }
    });
  }
  block.clear();
  pthread_barrier_destroy(&block_barrier);
}

}  // namespace blit::cuda
