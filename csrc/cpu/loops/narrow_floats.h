// The floats of 8 and 16 bits, to and from float32. The results are those of csrc/core/cast.h, but
// there is no branch, so that the compiler can vectorise a loop over them.
#pragma once

#include "csrc/cpu/loops/baseline.h"

namespace blit::cpu::BLIT_LEVEL {

constexpr int kFloatMantissa = 23;
constexpr int kFloatBias = 127;
constexpr int32_t kFloatMagnitude = 0x7FFFFFFF;
constexpr int32_t kFloatInfinity = 0x7F800000;
constexpr int32_t kFloatNan = 0x7FC00000;

BLIT_INLINE float as_float(int32_t bits) { return reinterpret<float>(bits); }
BLIT_INLINE int32_t as_bits(float value) { return reinterpret<int32_t>(value); }
BLIT_INLINE int32_t at_most(int32_t value, int32_t limit) { return value < limit ? value : limit; }

enum class Specials {
  Ieee,          // The highest exponent is for infinity and NaN.
  Finite,        // All ones is NaN, and overflow saturates.
  UnsignedZero,  // The bits of "-0" are NaN, which overflow gives too.
};

template <int Size, int Mantissa, int Bias, Specials Kind>
struct SignedFormat {
  static constexpr int32_t kSign = 1 << (Size - 1);
  static constexpr int32_t kAllOnes = kSign - 1;
  static constexpr int32_t kInfinity = kAllOnes >> Mantissa << Mantissa;
  static constexpr int kDropped = kFloatMantissa - Mantissa;
  static constexpr int32_t kRebias = (kFloatBias - Bias) << kFloatMantissa;
  static constexpr int32_t kLeastNormal = kRebias + (1 << kFloatMantissa);

  static BLIT_INLINE float decode(int32_t bits) {
    const int32_t shifted = (bits & kAllOnes) << kDropped;
    // A subnormal is read with a leading one, which is then subtracted. Scaling a float32 subnormal
    // instead would be slow on some processors, and give zero where they are flushed.
    const float subnormal = as_float(shifted + kLeastNormal) - as_float(kLeastNormal);
    int32_t result = shifted < (1 << kFloatMantissa) ? as_bits(subnormal) : shifted + kRebias;
    if constexpr (Kind == Specials::Ieee) {
      result |= shifted >= (kInfinity << kDropped) ? kFloatInfinity : 0;
    } else if constexpr (Kind == Specials::Finite) {
      result = shifted == (kAllOnes << kDropped) ? kFloatNan : result;
    }
    result |= (bits << (32 - Size)) & ~kFloatMagnitude;
    if constexpr (Kind == Specials::UnsignedZero) {
      result = result == ~kFloatMagnitude ? kFloatNan : result;
    }
    return as_float(result);
  }

  static BLIT_INLINE int32_t encode(float value) {
    const int32_t magnitude = as_bits(value) & kFloatMagnitude;
    const int32_t sign = (as_bits(value) >> (32 - Size)) & kSign;
    // The last place of this number is worth one subnormal step, so adding it does the rounding.
    constexpr int32_t kRounder = kLeastNormal + (kDropped << kFloatMantissa);
    const int32_t subnormal = as_bits(as_float(magnitude) + as_float(kRounder)) - kRounder;
    const int32_t odd = (magnitude >> kDropped) & 1;
    const int32_t normal = (magnitude - kRebias + (1 << (kDropped - 1)) - 1 + odd) >> kDropped;
    const int32_t rounded = magnitude < kLeastNormal ? subnormal : normal;
    if constexpr (Kind == Specials::UnsignedZero) {
      return at_most(rounded, kSign) | (rounded == 0 ? 0 : sign);
    } else {
      constexpr int32_t kOverflow = Kind == Specials::Ieee ? kInfinity : kAllOnes - 1;
      return (magnitude > kFloatInfinity ? kAllOnes : at_most(rounded, kOverflow)) | sign;
    }
  }
};

template <class T>
struct Format;

template <>
struct Format<c10::Half> : SignedFormat<16, 10, 15, Specials::Ieee> {};
template <>
struct Format<c10::Float8_e5m2> : SignedFormat<8, 2, 15, Specials::Ieee> {};
template <>
struct Format<c10::Float8_e4m3fn> : SignedFormat<8, 3, 7, Specials::Finite> {};
template <>
struct Format<c10::Float8_e5m2fnuz> : SignedFormat<8, 2, 16, Specials::UnsignedZero> {};
template <>
struct Format<c10::Float8_e4m3fnuz> : SignedFormat<8, 3, 8, Specials::UnsignedZero> {};

// In integers at every level, because the AVX-512 instruction for this flushes subnormals.
template <>
struct Format<c10::BFloat16> {
  static BLIT_INLINE float decode(int32_t bits) { return as_float(bits << 16); }

  static BLIT_INLINE int32_t encode(float value) {
    const uint32_t bits = bits_of(value);
    const uint32_t rounded = bits + 0x7FFF + ((bits >> 16) & 1);
    return (__builtin_isnan(value) ? kFloatNan : static_cast<int32_t>(rounded)) >> 16;
  }
};

template <>
struct Format<c10::Float8_e8m0fnu> {
  static BLIT_INLINE float decode(int32_t bits) {
    // Both ends set the mantissa's first bit: 2^-127 is a subnormal, and the other end is NaN.
    const int32_t first_bit = ((bits + 1) & 0xFE) == 0 ? 1 << (kFloatMantissa - 1) : 0;
    return as_float(bits << kFloatMantissa | first_bit);
  }

  static BLIT_INLINE int32_t encode(float value) { return nearest_exponent(value); }
};

template <class T>
constexpr bool kIsNarrowFloat = std::is_class_v<T> && !kIsComplex<T> && !std::is_same_v<T, Boolean>;

}  // namespace blit::cpu::BLIT_LEVEL
