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

// `dst` must be aligned to the vector.
BLIT_INLINE void stream(void* dst, Vector<> vector) {
#if BLIT_VECTOR_BYTES == 64
  _mm512_stream_si512(static_cast<__m512i*>(dst), reinterpret_cast<__m512i>(vector));
#elif BLIT_VECTOR_BYTES == 32
  _mm256_stream_si256(static_cast<__m256i*>(dst), reinterpret_cast<__m256i>(vector));
#elif defined(__x86_64__)
  _mm_stream_si128(static_cast<__m128i*>(dst), reinterpret_cast<__m128i>(vector));
#else
  memcpy(dst, &vector, sizeof(vector));
#endif
}

// From the generic form of this, GCC makes a shuffle and a store where one instruction will do.
template <int Lane, class V>
BLIT_INLINE void store_lane(Address address, V vector) {
  if constexpr (sizeof(V) == kLaneBytes) {
    store(address, vector);
  } else {
#if BLIT_VECTOR_BYTES == 64
    store(address, _mm512_maskz_extracti32x4_epi32(0xFF, reinterpret_cast<__m512i>(vector), Lane));
#elif BLIT_VECTOR_BYTES == 32
    store(address, _mm256_extracti128_si256(reinterpret_cast<__m256i>(vector), Lane));
#endif
  }
}

BLIT_INLINE bool is_zero(Vector<> vector) {
#if BLIT_VECTOR_BYTES == 64
  const auto bits = reinterpret_cast<__m512i>(vector);
  return _mm512_test_epi64_mask(bits, bits) == 0;
#elif BLIT_VECTOR_BYTES == 32
  const auto bits = reinterpret_cast<__m256i>(vector);
  return _mm256_testz_si256(bits, bits) != 0;
#else
  const auto words = reinterpret_cast<Vector<uint64_t>>(vector);
  return (words[0] | words[1]) == 0;
#endif
}

// Of each word's low half. From the generic form, GCC makes three multiplications.
BLIT_INLINE Vector<uint64_t> wide_products(Vector<uint64_t> words, uint32_t factor) {
  const Vector<uint64_t> factors = Vector<uint64_t>{} + factor;
#if BLIT_VECTOR_BYTES == 64
  return reinterpret_cast<Vector<uint64_t>>(_mm512_maskz_mul_epu32(
      0xFF, reinterpret_cast<__m512i>(words), reinterpret_cast<__m512i>(factors)));
#elif BLIT_VECTOR_BYTES == 32
  return reinterpret_cast<Vector<uint64_t>>(
      _mm256_mul_epu32(reinterpret_cast<__m256i>(words), reinterpret_cast<__m256i>(factors)));
#else
  return Vector<uint64_t>{(words[0] & UINT32_MAX) * factors[0],
                          (words[1] & UINT32_MAX) * factors[1]};
#endif
}

inline void fence() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// Loops with a local array work on pointers throughout. For all that GCC knows, an integer may be
// the address of that array, which it then cannot keep in registers.
template <int Bytes, bool Streaming = false>
BLIT_INLINE void store_all(char* dst, const void* src) {
#pragma GCC unroll 32
  for (int at = 0; at < Bytes; at += kVectorBytes) {
    Vector<> vector;
    memcpy(&vector, static_cast<const char*>(src) + at, kVectorBytes);
    if constexpr (Streaming) {
      stream(dst + at, vector);
    } else {
      memcpy(dst + at, &vector, kVectorBytes);
    }
  }
}

template <int Bytes>
BLIT_INLINE void prefetch_all(const char* from, int64_t ahead) {
  if (ahead == 0) return;
#pragma GCC unroll 16
  for (int at = 0; at < Bytes; at += kLineBytes) prefetch(address_of(from) + ahead + at);
}

template <int Bytes>
BLIT_INLINE void write_bundle(char* dst, const void* src, bool streaming, int64_t ahead) {
  if (streaming) return store_all<Bytes, true>(dst, src);
  prefetch_all<Bytes>(dst, ahead);
  store_all<Bytes>(dst, src);
}

BLIT_INLINE Vector<> repeated(Bits128 pattern) {
  const auto [low, high] = pattern;
#if BLIT_VECTOR_BYTES == 64
  const Vector<uint64_t> words{low, high, low, high, low, high, low, high};
#elif BLIT_VECTOR_BYTES == 32
  const Vector<uint64_t> words{low, high, low, high};
#else
  const Vector<uint64_t> words{low, high};
#endif
  return reinterpret_cast<Vector<>>(words);
}

#if BLIT_VECTOR_BYTES > 16
constexpr bool kConvertsHalves = true;
#else
constexpr bool kConvertsHalves = false;
#endif

// A vector of floats from float16.
BLIT_INLINE void widen_halves([[maybe_unused]] void* dst, [[maybe_unused]] const void* src) {
#if BLIT_VECTOR_BYTES == 64
  const __m256i halves = _mm256_loadu_si256(static_cast<const __m256i_u*>(src));
  _mm512_storeu_ps(dst, _mm512_maskz_cvtph_ps(0xFFFF, halves));
#elif BLIT_VECTOR_BYTES == 32
  const __m128i halves = _mm_loadu_si128(static_cast<const __m128i_u*>(src));
  _mm256_storeu_ps(static_cast<float*>(dst), _mm256_cvtph_ps(halves));
#endif
}

// Two vectors of floats to one of float16. A load of two stores at once would wait for both.
BLIT_INLINE void narrow_to_halves([[maybe_unused]] void* dst, [[maybe_unused]] const void* src) {
  [[maybe_unused]] const auto* floats = static_cast<const float*>(src);
#if BLIT_VECTOR_BYTES == 64
  const __m256i low =
      _mm512_maskz_cvtps_ph(0xFFFF, _mm512_loadu_ps(floats), _MM_FROUND_TO_NEAREST_INT);
  const __m256i high =
      _mm512_maskz_cvtps_ph(0xFFFF, _mm512_loadu_ps(floats + 16), _MM_FROUND_TO_NEAREST_INT);
  _mm512_storeu_si512(dst, _mm512_maskz_inserti64x4(0xFF, _mm512_castsi256_si512(low), high, 1));
#elif BLIT_VECTOR_BYTES == 32
  const __m128i low = _mm256_cvtps_ph(_mm256_loadu_ps(floats), _MM_FROUND_TO_NEAREST_INT);
  const __m128i high = _mm256_cvtps_ph(_mm256_loadu_ps(floats + 8), _MM_FROUND_TO_NEAREST_INT);
  _mm256_storeu_si256(static_cast<__m256i_u*>(dst), _mm256_set_m128i(high, low));
#endif
}

}  // namespace blit::cpu::BLIT_LEVEL
