// What lets one source serve the host compiler and nvcc.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define BLIT_INLINE __host__ __device__ __forceinline__
#else
#define BLIT_INLINE inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define BLIT_UNROLL _Pragma("unroll")
#define BLIT_NO_UNROLL _Pragma("unroll 1")
#else
#define BLIT_UNROLL
#define BLIT_NO_UNROLL
#endif

namespace blit {

// An integer rather than a pointer, because planning does arithmetic outside any object: on
// alignments, on scratch that is not allocated yet, and on the positions of a sequence.
using Address = int64_t;

template <class T = char>
BLIT_INLINE T* pointer_at(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

BLIT_INLINE Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

template <class T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace blit
