// The steps of convert_ and quantize_ between their casts from and to float32.
#pragma once

#include "csrc/cpu/loops/casts.h"

namespace blit::cpu::BLIT_LEVEL {

inline void scale_and_shift(float* values, const float* from, const float* scales,
                            const float* shifts, int64_t count, bool divide) {
  constexpr int64_t kLanes = kVectorBytes / sizeof(float);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto value = load<Vector<float>>(address_of(from + i));
    const auto scale = load<Vector<float>>(address_of(scales + i));
    store(address_of(values + i),
          (divide ? value / scale : value * scale) + load<Vector<float>>(address_of(shifts + i)));
  }
  for (; i < count; ++i) values[i] = shifted(scaled(from[i], scales[i], divide), shifts[i]);
}

inline void round_values(float* __restrict values, const uint16_t* __restrict draws, int64_t count,
                         const Rounding& of_dst) {
  const Rounding rounding = of_dst;
  constexpr Rounding kBFloat16 = Rounding::of(DType::BFloat16);
  if (draws != nullptr && rounding.mantissa == kBFloat16.mantissa) {
    for (int64_t i = 0; i < count; ++i) values[i] = kBFloat16.stochastic(values[i], draws[i]);
  } else if (draws != nullptr) {
    for (int64_t i = 0; i < count; ++i) values[i] = rounding.stochastic(values[i], draws[i]);
  }
  if (rounding.is_whole()) {
    for (int64_t i = 0; i < count; ++i)
      values[i] = Rounding::nearest_whole(rounding.clamped(values[i]));
  } else if (rounding.saturates) {
    for (int64_t i = 0; i < count; ++i) values[i] = rounding.clamped(values[i]);
  }
}

inline void draw_groups(PhiloxWords* __restrict draws, const uint64_t* __restrict groups,
                        int64_t count, uint32_t entry, uint64_t seed) {
  using Words = Vector<uint64_t>;  // Only the low half of each counts.
  constexpr int64_t kLanes = kVectorBytes / sizeof(uint64_t);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    auto a = load<Words>(address_of(groups + i));
    Words b = a >> 32;
    Words c = Words{} + entry;
    Words d{};
#pragma GCC unroll 10
    for (uint64_t round = 0; round < kPhiloxRounds; ++round) {
      const Words of_a = wide_products(a, kPhiloxFactorA);
      const Words of_c = wide_products(c, kPhiloxFactorC);
      a = of_c >> 32 ^ b ^ (seed + round * kPhiloxLowKeyStep);
      c = of_a >> 32 ^ d ^ ((seed >> 32) + round * kPhiloxHighKeyStep);
      b = of_c;
      d = of_a;
    }
    const Words low = (a & UINT32_MAX) | b << 32;
    const Words high = (c & UINT32_MAX) | d << 32;
    for (int64_t k = 0; k < kLanes; ++k) store(address_of(draws + i + k), Bits128{low[k], high[k]});
  }
  for (; i < count; ++i) draws[i] = draws_of_group(groups[i], entry, seed);
}

// Signed, because AVX2's predecessors compare no other way.
BLIT_INLINE int32_t magnitude_of(float value) { return as_bits(value) & kFloatMagnitude; }

inline void largest_of_runs(int32_t* __restrict largest, const float* __restrict values,
                            int64_t runs, int64_t length) {
  if (length == 1) {
    for (int64_t i = 0; i < runs; ++i) largest[i] = std::max(largest[i], magnitude_of(values[i]));
    return;
  }
  for (int64_t run = 0; run < runs; ++run, values += length) {
    int32_t found = largest[run];
    for (int64_t i = 0; i < length; ++i) found = std::max(found, magnitude_of(values[i]));
    largest[run] = found;
  }
}

}  // namespace blit::cpu::BLIT_LEVEL
