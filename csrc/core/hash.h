#pragma once

#include <cstdint>

#include "csrc/core/portable.h"

namespace blit {

// Where a key's probes begin in a table of 2^buckets_log2 buckets. One multiplication is not
// enough: it keeps evenly spaced keys evenly spaced, and some spacings then land side by side.
BLIT_INLINE uint64_t first_bucket(int64_t key, int buckets_log2) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  uint64_t bits = static_cast<uint64_t>(key) * kGoldenRatio;
  bits = (bits ^ bits >> 32) * kGoldenRatio;
  bits = (bits ^ bits >> 29) * kGoldenRatio;
  return bits >> (64 - buckets_log2);
}

}  // namespace blit
