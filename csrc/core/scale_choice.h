// A block's scale where it is e4m3, has a global scale over it, or is for 4-bit codes.
#pragma once

#include <cmath>

#include "csrc/core/formula.h"

namespace blit {

class ScaleChoice {
 public:
  struct Chosen {
    float scale;    // Exact in the scale's dtype.
    float divisor;  // Of the block's values.
  };

  ScaleChoice(const Rounding& codes, DType scales, DType values) : codes_(codes), dtype_(scales) {
    const Rounding of_values = Rounding::of(values);
    const float half_step = std::ldexp(0.5F, std::ilogb(of_values.top) - of_values.mantissa);
    overflow_ = of_values.saturates ? NAN : of_values.top + half_step;
  }

  BLIT_INLINE DType dtype() const { return dtype_; }

  // `largest` is the bits of the block's largest magnitude.
  BLIT_INLINE Chosen operator()(uint32_t largest, float global) const {
    const auto nan = reinterpret<float>(uint32_t{kNanBits});
    if (largest >= kInfinityBits) return {nan, nan};
    const float amax = within(reinterpret<float>(largest), kLeast, kLargest);
    float wanted = scaled(amax, codes_.top, true);
    if (global != 1) wanted = scaled(wanted, std::abs(global), true);
    const float scale = representable(wanted);
    const float product = scaled(scale, global, false);
    if (scaled(codes_.top, std::abs(product), false) >= overflow_)
      return {scale, without_overflow(amax, product)};
    return {scale, product == 0 ? INFINITY : product};
  }

  BLIT_INLINE uint32_t bits_in_dtype(float scale) const {
    constexpr uint32_t kE4m3Bias = 120 << 3;
    if (dtype_ == DType::Float) return bits_of(scale);
    if (dtype_ == DType::Float8_e8m0fnu) return bits_of(scale) >> Rounding::kFloatMantissa;
    return scale == scale ? (bits_of(scale) >> kE4m3Dropped) - kE4m3Bias : 0x7F;
  }

 private:
  static constexpr float kLeast = 0x1p-126F;
  static constexpr float kLargest = 0x1.FFFFFEp127F;
  static constexpr int kE4m3Dropped = Rounding::kFloatMantissa - 3;

  static BLIT_INLINE float within(float value, float least, float most) {
    value = value > least ? value : least;
    return value < most ? value : most;
  }

  BLIT_INLINE float representable(float wanted) const {
    if (dtype_ == DType::Float) return within(wanted, kLeast, kLargest);
    if (dtype_ == DType::Float8_e8m0fnu) {
      const uint32_t bits = bits_of(within(wanted, kLeast, 0x1p127F));
      return reinterpret<float>((bits + (kMagnitudeBits - kInfinityBits)) & kInfinityBits);
    }
    const uint32_t bits = bits_of(within(wanted, 0x1p-6F, 448));
    const uint32_t half = (1U << (kE4m3Dropped - 1)) - 1 + (bits >> kE4m3Dropped & 1);
    return reinterpret<float>((bits + half) >> kE4m3Dropped << kE4m3Dropped);
  }

  // If the largest value's code would come back infinite, the divisor grows just enough for that
  // value to get the code below.
  BLIT_INLINE float without_overflow(float amax, float product) const {
    const float quotient = codes_.clamped(scaled(amax, std::abs(product), true));
    const auto exponent = static_cast<int>(bits_of(quotient) >> Rounding::kFloatMantissa);
    const int place =
        (exponent > codes_.least_exponent ? exponent : codes_.least_exponent) - codes_.mantissa;
    const auto step = reinterpret<float>(static_cast<uint32_t>(place) << Rounding::kFloatMantissa);
    const float steps = Rounding::nearest_whole(scaled(quotient, step, true));
    if (!(scaled(steps * step, std::abs(product), false) >= overflow_)) return product;
    const float divisor = scaled(amax, shifted(steps, -0.51F) * step, true);
    return product < 0 ? -divisor : divisor;
  }

  Rounding codes_;
  DType dtype_;
  float overflow_;  // The least that becomes infinite in the values' dtype.
};

// Makes each of some dense float32 largest magnitudes its block's divisor, and writes the scale.
struct ScaleChoosing {
  Address largest;
  Address scales;  // As float32.
  int64_t count;
  ScaleChoice choice;
  Factor global_scale;
};

}  // namespace blit
