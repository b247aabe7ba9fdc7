// The compiler's generic vectors, and the few instructions that they cannot express.
#pragma once

#include "csrc/cpu/loops/baseline.h"

namespace blit::cpu::BLIT_LEVEL {

constexpr int kVectorBytes = BLIT_VECTOR_BYTES;
constexpr int kLaneBytes = 16;  // Shuffles are cheap within a lane, and dear across lanes.

template <class T, int Bytes>
struct VectorOf {
  using Type [[gnu::vector_size(Bytes)]] = T;
};
template <class T = uint8_t, int Bytes = kVectorBytes>
using Vector = typename VectorOf<T, Bytes>::Type;

// Not load_unaligned(): that is compiled for the baseline, which cannot return a wide vector.
template <class V = Vector<>>
BLIT_INLINE V load(Address address) {
  V vector;
  memcpy(&vector, pointer_at(address), sizeof(V));
  return vector;
}

template <class V>
BLIT_INLINE void store(Address address, V vector) {
  memcpy(pointer_at(address), &vector, sizeof(V));
}

// `address` must be aligned to the vector.
BLIT_INLINE void stream(Address address, Vector<> vector) {
#if BLIT_VECTOR_BYTES == 64
  _mm512_stream_si512(pointer_at<__m512i>(address), reinterpret_cast<__m512i>(vector));
#elif BLIT_VECTOR_BYTES == 32
  _mm256_stream_si256(pointer_at<__m256i>(address), reinterpret_cast<__m256i>(vector));
#elif defined(__x86_64__)
  _mm_stream_si128(pointer_at<__m128i>(address), reinterpret_cast<__m128i>(vector));
#else
  store(address, vector);
#endif
}

inline void fence() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// A local array is passed by pointer: once its address is an integer, the compiler must assume that
// it aliases the tensors, and cannot keep it in registers.
template <int Bytes, bool Streaming = false>
BLIT_INLINE void store_all(Address dst, const void* src) {
#pragma GCC unroll 16
  for (int at = 0; at < Bytes; at += kVectorBytes) {
    Vector<> vector;
    memcpy(&vector, static_cast<const char*>(src) + at, kVectorBytes);
    Streaming ? stream(dst + at, vector) : store(dst + at, vector);
  }
}

template <int Bytes>
BLIT_INLINE void prefetch_all(Address address) {
#pragma GCC unroll 16
  for (int at = 0; at < Bytes; at += kLineBytes) prefetch(address + at);
}

// A pattern repeated, for long enough that a vector can be loaded at any phase of it.
struct Repeated {
  Bits128 patterns[kVectorBytes / kLaneBytes + 1];

  BLIT_INLINE explicit Repeated(Bits128 pattern) {
    for (Bits128& each : patterns) each = pattern;
  }
  BLIT_INLINE Address at(int64_t offset) const {
    return address_of(patterns) + offset % kLaneBytes;
  }
};

#if BLIT_VECTOR_BYTES > 16
constexpr bool kConvertsHalves = true;
#else
constexpr bool kConvertsHalves = false;
#endif

// A vector of floats from float16, and back.
BLIT_INLINE void widen_halves([[maybe_unused]] void* dst, [[maybe_unused]] const void* src) {
#if BLIT_VECTOR_BYTES == 64
  const __m256i halves = _mm256_loadu_si256(static_cast<const __m256i_u*>(src));
  _mm512_storeu_ps(dst, _mm512_maskz_cvtph_ps(0xFFFF, halves));
#elif BLIT_VECTOR_BYTES == 32
  const __m128i halves = _mm_loadu_si128(static_cast<const __m128i_u*>(src));
  _mm256_storeu_ps(static_cast<float*>(dst), _mm256_cvtph_ps(halves));
#endif
}

BLIT_INLINE void narrow_to_halves([[maybe_unused]] void* dst, [[maybe_unused]] const void* src) {
#if BLIT_VECTOR_BYTES == 64
  const __m512 floats = _mm512_loadu_ps(src);
  _mm256_storeu_si256(static_cast<__m256i_u*>(dst),
                      _mm512_maskz_cvtps_ph(0xFFFF, floats, _MM_FROUND_TO_NEAREST_INT));
#elif BLIT_VECTOR_BYTES == 32
  const __m256 floats = _mm256_loadu_ps(static_cast<const float*>(src));
  _mm_storeu_si128(static_cast<__m128i_u*>(dst),
                   _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
#endif
}

}  // namespace blit::cpu::BLIT_LEVEL
