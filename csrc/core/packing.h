// The format of pack(). It is never stored, and may change.
//
// Nearly all of a weight's bfloat16 values have one of seven exponents. So a value keeps its sign
// and mantissa in a byte, and has a code of 3 bits for its exponent. Code 7 says that the exponent
// is the next of the escapes. The idea is DFloat11's (Zhang et al., 2025), with codes of one width.
//
//   tensor   | count | where each slab starts, and the last ends | slab | slab | ...
//   slab     | 7 exponents | each group's first escape | group | group | ... | escapes |
//   group    | a byte for each of 1024 values | 3 x 32 words of codes |
//
// Each slab stands alone, so any run of them can cross the link as one piece. One that would not
// shrink holds its values as they are.
#pragma once

#include "csrc/core/layout.h"

namespace blit::packing {

constexpr int kAlignment = 16;
constexpr uint32_t kEscape = 7;

// A group is 4 rows of 32 vectors of 8 values. A column has three words, whose 4-bit digits hold
// the codes of its first three vectors, and in their top bits those of the fourth. Escapes go
// column by column, and in a column lane by lane.
constexpr int kLanes = 8;
constexpr int kColumns = 32;
constexpr int kRows = 4;
constexpr int kCodeWords = 3;
constexpr int kGroupCount = kRows * kColumns * kLanes;
constexpr int kGroupBytes = kGroupCount + kCodeWords * kColumns * 4;

constexpr int kSlabGroups = 64;
constexpr int64_t kSlabCount = int64_t{kSlabGroups} * kGroupCount;
constexpr int kStartsAt = kAlignment;
constexpr int kGroupsAt = kStartsAt + 2 * kSlabGroups;

constexpr uint32_t kLowBitOfDigits = 0x11111111;

BLIT_INLINE int64_t plain_bytes(int64_t count) {
  return (2 * count + kAlignment - 1) & -kAlignment;
}
BLIT_INLINE int escapes_at(int count) {
  return kGroupsAt + (count + kGroupCount - 1) / kGroupCount * kGroupBytes;
}

inline int64_t slabs_of(int64_t count) { return ceil_div(count, kSlabCount); }
inline int64_t index_bytes(int64_t count) {
  return round_up<int64_t>(8 * (slabs_of(count) + 2), kAlignment);
}

// A column's codes, a digit for each value.
BLIT_INLINE void spread_codes(const uint32_t (&words)[kCodeWords], uint32_t (&codes)[kRows]) {
  codes[kCodeWords] = 0;
  BLIT_UNROLL
  for (int i = 0; i < kCodeWords; ++i) {
    codes[i] = words[i] & kEscape * kLowBitOfDigits;
    codes[kCodeWords] |= words[i] >> (3 - i) & kLowBitOfDigits << i;
  }
}

// Bit 4 * lane is set where that value escapes.
BLIT_INLINE uint32_t escapes_in(uint32_t codes) {
  return codes & codes >> 1 & codes >> 2 & kLowBitOfDigits;
}

BLIT_INLINE uint16_t joined(uint32_t low, uint32_t exponent) {
  return static_cast<uint16_t>((low & 1) << 15 | exponent << 7 | low >> 1);
}

// Consecutive slabs, and the dense, aligned memory that they are unpacked into.
struct SlabRun {
  static constexpr int kMaxSlabs = 256;

  Address dst;
  Address slabs;
  int count;  // Of the values.
  uint32_t starts[kMaxSlabs + 1];

  BLIT_INLINE int count_of(int slab) const {
    const int64_t left = count - slab * kSlabCount;
    return static_cast<int>(left < kSlabCount ? left : kSlabCount);
  }
  BLIT_INLINE bool is_plain(int slab) const {
    return starts[slab + 1] - starts[slab] == plain_bytes(count_of(slab));
  }
};

}  // namespace blit::packing
