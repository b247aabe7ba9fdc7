// The rules of convert_ and quantize_: one definition for the host and the device. None branches,
// so that a compiler can vectorise a loop over them.
#pragma once

#include <limits>

#include "csrc/core/bits.h"
#include "csrc/core/dtype.h"

namespace blit {

constexpr uint32_t kMagnitudeBits = 0x7FFFFFFF;
constexpr uint32_t kInfinityBits = 0x7F800000;
constexpr uint32_t kNanBits = 0x7FC00000;

// Each step is rounded. The host is built without contraction for this.
BLIT_INLINE float scaled(float value, float scale, bool divide) {
#ifdef __CUDA_ARCH__
  return divide ? __fdiv_rn(value, scale) : __fmul_rn(value, scale);
#else
  return divide ? value / scale : value * scale;
#endif
}

BLIT_INLINE float shifted(float value, float shift) {
#ifdef __CUDA_ARCH__
  return __fadd_rn(value, shift);
#else
  return value + shift;
#endif
}

// The values of a destination's dtype, as seen from float32.
struct Rounding {
  float lowest;
  float top;
  int mantissa;        // Bits.
  int least_exponent;  // Of a normal value, with float32's bias. Steps are equal below it.
  bool saturates = true;

  static constexpr int kFloatMantissa = 23;
  static constexpr int kWholeExponent = 127 + kFloatMantissa;  // Where a step is 1.

  // False for the dtypes that convert_ does not take.
  static constexpr bool knows(DType dtype) { return of(dtype).top != 0; }

  static constexpr Rounding of(DType dtype) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    switch (dtype) {
      case DType::Byte: return {0, 255, kFloatMantissa, kWholeExponent};
      case DType::Char: return {-128, 127, kFloatMantissa, kWholeExponent};
      case DType::Short: return {-32768, 32767, kFloatMantissa, kWholeExponent};
      case DType::Float8_e4m3fn: return {-448, 448, 3, 121};
      case DType::Float8_e4m3fnuz: return {-240, 240, 3, 120};
      case DType::Float8_e5m2: return {-57344, 57344, 2, 113};
      case DType::Float8_e5m2fnuz: return {-57344, 57344, 2, 112};
      case DType::Half: return {-65504, 65504, 10, 113, false};
      case DType::BFloat16: return {-0x1.FEp127F, 0x1.FEp127F, 7, 1, false};
      case DType::Float: return {-kLargest, kLargest, kFloatMantissa, 1, false};
      default: return {0, 0, 0, 0};
    }
  }

  BLIT_INLINE bool is_whole() const { return least_exponent == kWholeExponent; }
  BLIT_INLINE bool loses_digits() const { return mantissa < kFloatMantissa || is_whole(); }

  // A NaN stays one.
  BLIT_INLINE float clamped(float value) const {
    value = value < lowest ? lowest : value;
    return value > top ? top : value;
  }

  // Ties go to even. For magnitudes below 2^22.
  static BLIT_INLINE float nearest_whole(float value) {
    constexpr float kNoFraction = 0x1.8p23F;
    return shifted(shifted(value, kNoFraction), -kNoFraction);
  }

  // One of the value's two neighbours in the dtype, which a cast then leaves as it is. The draw, of
  // 16 bits, is added below the last place that is kept, and the rest is cut off. Needs
  // loses_digits().
  BLIT_INLINE float stochastic(float value, uint32_t draw) const {
    const uint32_t magnitude = bits_of(value) & kMagnitudeBits;
    const uint32_t noise = draw << 16 | 0x8000U;  // The middle of its interval, which has no bias.
    const auto exponent = static_cast<int>(magnitude >> kFloatMantissa);
    const int below = least_exponent == 1 ? 0 : least_exponent - exponent;
    const int dropped = kFloatMantissa - mantissa + (below > 0 ? below : 0);
    const int cut = dropped < 1 ? 1 : dropped < kFloatMantissa ? dropped : kFloatMantissa;
    const uint32_t cut_off = (magnitude + (noise >> (32 - cut))) >> cut << cut;
    // Below the least step, the leading bit is dropped too. The neighbours are that step and zero.
    const int step_exponent = least_exponent - mantissa;
    const auto least_step = static_cast<uint32_t>(step_exponent > 0 ? step_exponent : 0)
                            << kFloatMantissa;
    const float share = static_cast<float>(static_cast<int>(~noise >> 15) + 1) * 0x1p-17F;
    const bool rises = reinterpret<float>(magnitude) >= share * reinterpret<float>(least_step);
    const uint32_t rounded = dropped <= kFloatMantissa ? cut_off : rises ? least_step : 0;
    const uint32_t limit = bits_of(top > -lowest ? top : -lowest);
    return magnitude > limit ? value
                             : reinterpret<float>(rounded | (bits_of(value) & ~kMagnitudeBits));
  }
};

// A block's scale from its largest magnitude, both as bits. Those order as the numbers do, with NaN
// last, and a larger magnitude never has a smaller scale. So parts of a block can each offer
// theirs.
struct ScaleRule {
  float top;
  bool power_of_two;

  BLIT_INLINE uint32_t operator()(uint32_t largest) const {
    constexpr uint32_t kLeastNormal = 1U << Rounding::kFloatMantissa;
    const uint32_t quotient = bits_of(scaled(reinterpret<float>(largest), top, true));
    const uint32_t scale = quotient > kLeastNormal ? quotient : kLeastNormal;
    if (largest >= kInfinityBits) return kNanBits;
    return power_of_two ? (scale + (kMagnitudeBits - kInfinityBits)) & kInfinityBits : scale;
  }
};

// Keeps a finite value from a code that would come back infinite. Of all the scales that a dtype's
// values can get, only the largest has such codes.
struct CodeCeiling {
  float scale = std::numeric_limits<float>::quiet_NaN();  // Which no scale equals.
  float code = 0;

  BLIT_INLINE bool exists() const { return code != 0; }

  BLIT_INLINE float limited(float quotient) const {
    quotient = quotient < -code ? -code : quotient;
    return quotient > code ? code : quotient;
  }

  BLIT_INLINE float quotient(float value, float divisor) const {
    const float exact = scaled(value, divisor, true);
    return divisor == scale ? limited(exact) : exact;
  }
};

}  // namespace blit
