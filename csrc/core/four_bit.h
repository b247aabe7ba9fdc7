// float4 e2m1, which lies two to a byte with the first value in the low bits. It is a conversion of
// pairs and no DType, so widths stay whole bytes.
#pragma once

#include <cmath>

#include "csrc/core/formula.h"

namespace blit {

constexpr Rounding kFourBitRounding{-6, 6, 1, 127};

// The eight magnitudes as float8 e5m2, a byte each, which holds them exactly.
constexpr uint64_t kFourBitMagnitudes = 0x4644'4240'3E3C'3800;

// Ties go to even, and it saturates. The value must not be NaN.
BLIT_INLINE uint32_t nearest_four_bits(float value) {
#ifdef __CUDA_ARCH__
  const float magnitude = fminf(fabsf(value), 6);
  const float normal = fmaxf(magnitude, 1);
#else
  const float magnitude = std::min(std::abs(value), 6.0F);
  const float normal = std::max(magnitude, 1.0F);
#endif
  // The sum's last place is the format's step here. The 3 cancels the exponent's bias below.
  const auto power = reinterpret<float>(bits_of(normal) & kInfinityBits);
  const uint32_t sum = bits_of(magnitude + power * (0x1p22F + 3));
  return ((sum + (sum >> 22)) & 7) | (bits_of(value) >> 28 & 8);
}

BLIT_INLINE uint32_t four_bits_of(float value) {
  return nearest_four_bits(value == value ? value : 0);
}

// Dense codes, and the dense values that they come from or become.
struct FourBitRun {
  bool encodes;
  Address codes;
  Address values;
  DType dtype;    // Of the values. The CPU knows only e5m2 to decode into, and float32 to encode.
  int64_t count;  // Of the values. It is even, and 2^30 at most.
  Draws draws{};
  int64_t position = 0;  // Of the first.

  // Only a GPU applies these. Scales in memory are dense, with one for each `extent` values.
  Factor scale{1.0F};
  Factor global_scale{1.0F};
  int64_t extent = 0;  // A multiple of 8, or 0 for one scale.
  bool divide = false;
};

}  // namespace blit
