// Bytes to bytes through a table of 256, which is quicker than the way through float32.
#pragma once

#include "csrc/cpu/loops/vector.h"

namespace blit::cpu::BLIT_LEVEL {

#if BLIT_VECTOR_BYTES == 64

using Words = Vector<uint16_t>;

// A permutation of words reaches half of the table.
BLIT_INLINE Words find_in_half(const uint8_t* half, Words indices) {
  return reinterpret_cast<Words>(_mm512_permutex2var_epi16(
      _mm512_loadu_si512(half), reinterpret_cast<__m512i>(indices), _mm512_loadu_si512(half + 64)));
}

BLIT_INLINE Words find_in_words(const uint8_t* table, Words indices) {
  const Words low = find_in_half(table, indices >> 1);
  const Words high = find_in_half(table + 128, indices >> 1);
  return ((indices < 128 ? low : high) >> ((indices & 1) << 3)) & 0xFF;
}

BLIT_INLINE Vector<> find(const uint8_t* table, Vector<> indices) {
  const auto words = reinterpret_cast<Words>(indices);
  return reinterpret_cast<Vector<>>(find_in_words(table, words & 0xFF) |
                                    find_in_words(table, words >> 8) << 8);
}

#elif BLIT_VECTOR_BYTES == 32

// A shuffle reaches 16 entries, and gives zero for an index whose top bit is set. A saturating
// addition sets that bit in the indices that belong to another 16.
BLIT_INLINE Vector<> find(const uint8_t* table, Vector<> indices) {
  __m256i found = _mm256_setzero_si256();
#pragma GCC unroll 4
  for (int first = 0; first < 256; first += 16, indices -= 16) {
    const __m128i entries = _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(table + first));
    const __m256i own =
        _mm256_adds_epu8(reinterpret_cast<__m256i>(indices), _mm256_set1_epi8(0x70));
    found |= _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), own);
  }
  return reinterpret_cast<Vector<>>(found);
}

#else

BLIT_INLINE Vector<> find(const uint8_t* table, Vector<> indices) {
  const auto halves = reinterpret<Bits128>(indices);
  const auto find_eight = [table](uint64_t eight) {
    uint64_t found = 0;
#pragma GCC unroll 8
    for (int bit = 0; bit < 64; bit += 8) found |= uint64_t{table[(eight >> bit) & 0xFF]} << bit;
    return found;
  };
  return reinterpret_cast<Vector<>>(
      Vector<uint64_t>{find_eight(halves.low), find_eight(halves.high)});
}

#endif

inline void look_up(char* dst, const char* src, int64_t bundles, const uint8_t* table,
                    const Hints& hints) {
  const bool streaming = hints.stream;
  const int64_t ahead = hints.ahead;
  const int64_t dst_ahead = hints.dst_ahead;
  for (; bundles > 0; --bundles, dst += kBundle, src += kBundle) {
    prefetch_all<kBundle>(src, ahead);
    Vector<> bundle[kBundle / kVectorBytes];
#pragma GCC unroll 4
    for (int64_t i = 0; i < kBundle / kVectorBytes; ++i) {
      bundle[i] = find(table, load(address_of(src) + i * kVectorBytes));
    }
    write_bundle<kBundle>(dst, bundle, streaming, dst_ahead);
  }
}

}  // namespace blit::cpu::BLIT_LEVEL
