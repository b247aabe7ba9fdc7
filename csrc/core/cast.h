// The cast rules: one definition for the host and the device.
#pragma once

#ifdef __CUDACC__
#include <cuda_fp8.h>
#endif

#include <limits>
#include <type_traits>

#include "csrc/core/bits.h"
#include "csrc/core/numbers.h"

namespace blit {

#ifdef __CUDA_ARCH__
// c10 branches on subnormals. A GPU multiplies them at full speed, which re-biases every exponent.
template <int MantissaBits>
BLIT_INLINE float fnuz_to_float(uint32_t byte, float rebias) {
  const uint32_t bits = (byte & 0x80U) << 24 | (byte & 0x7FU) << (23 - MantissaBits);
  return __uint_as_float(byte == 0x80U ? 0x7FC00000U : bits) * rebias;
}
#endif

// A real element as a built-in number of the same value.
template <class T>
BLIT_INLINE auto to_builtin(T value) {
  if constexpr (std::is_same_v<T, Boolean>) {
    return static_cast<uint8_t>(value.byte != 0);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  } else if constexpr (std::is_same_v<T, c10::Float8_e4m3fn>) {
    return __half2float(__nv_cvt_fp8_to_halfraw(value.x, __NV_E4M3));
#endif
#ifdef __CUDA_ARCH__
  } else if constexpr (std::is_same_v<T, c10::Float8_e4m3fnuz>) {
    return fnuz_to_float<3>(value.x, 0x1p119F);
  } else if constexpr (std::is_same_v<T, c10::Float8_e5m2fnuz>) {
    return fnuz_to_float<2>(value.x, 0x1p111F);
  } else if constexpr (std::is_same_v<T, c10::Float8_e5m2>) {
    return __half2float(__ushort_as_half(value.x << 8));
#endif
  } else {
    return static_cast<float>(value);
  }
}

// Toward zero, saturating, with NaN as 0. C++ leaves all but the first undefined.
template <class Integer, class Float>
BLIT_INLINE Integer saturate(Float value) {
  constexpr Integer kLowest = std::numeric_limits<Integer>::min();
  constexpr Integer kHighest = std::numeric_limits<Integer>::max();
#ifdef __CUDA_ARCH__
  // The GPU's own conversions to 32 bits follow this very rule.
  if constexpr (std::is_same_v<Float, float> && std::is_same_v<Integer, uint32_t>) {
    return __float2uint_rz(value);
  } else if constexpr (std::is_same_v<Float, float> && sizeof(Integer) <= 4) {
    return static_cast<Integer>(min(max(__float2int_rz(value), int{kLowest}), int{kHighest}));
  }
#endif
  // If kHighest is not a Float it rounds up, to the first value that is out of range.
  const bool too_high = value >= static_cast<Float>(kHighest);
  const bool in_range = value > static_cast<Float>(kLowest) && !too_high;
  const auto truncated = static_cast<Integer>(in_range ? value : Float{0});
  if (too_high) return kHighest;
  return value <= static_cast<Float>(kLowest) ? kLowest : truncated;
}

BLIT_INLINE c10::Float8_e4m3fn saturate_to_e4m3fn(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  return {__nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E4M3), c10::Float8_e4m3fn::from_bits()};
#else
  // PyTorch overflows to NaN before 2.13 and saturates since, so it never sees an overflow here.
  constexpr float kLargest = 448.0F;
  value = value > kLargest ? kLargest : value;
  return {value < -kLargest ? -kLargest : value};
#endif
}

// The bits of a float8_e8m0fnu, by PyTorch 2.11's rule. Later versions round some of float32's
// subnormals the other way.
BLIT_INLINE int32_t nearest_exponent(float value) {
  constexpr int32_t kHalfStep = 0x00400000;
  constexpr int32_t kInfinity = 0x7F800000;
  const int32_t bits = reinterpret<int32_t>(value) & 0x7FFFFFFF;
  const int32_t magnitude = bits < kInfinity ? bits : kInfinity;
  return magnitude == kHalfStep ? 0 : (magnitude + kHalfStep) >> 23;
}

template <class To, class From>
BLIT_INLINE To cast(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return {cast<typename To::Part>(value.real), cast<typename To::Part>(value.imag)};
  } else if constexpr (kIsComplex<To>) {
    return {cast<typename To::Part>(value), cast<typename To::Part>(0.0F)};
  } else if constexpr (kIsComplex<From> && std::is_same_v<To, Boolean>) {
    return {static_cast<uint8_t>(cast<To>(value.real).byte | cast<To>(value.imag).byte)};
  } else if constexpr (kIsComplex<From>) {
    return cast<To>(value.real);
  } else {
    const auto number = to_builtin(value);
    if constexpr (std::is_same_v<To, Boolean>) {
      return {static_cast<uint8_t>(number != 0)};
    } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<decltype(number)>) {
      return saturate<To>(number);
    } else if constexpr (std::is_arithmetic_v<To>) {
      return static_cast<To>(number);
    } else if constexpr (std::is_same_v<To, c10::Float8_e4m3fn>) {
      return saturate_to_e4m3fn(static_cast<float>(number));
    } else if constexpr (std::is_same_v<To, c10::Float8_e8m0fnu>) {
      return {static_cast<uint8_t>(nearest_exponent(static_cast<float>(number))), To::from_bits()};
    } else {
      return To(static_cast<float>(number));
    }
  }
}

// One element between dtypes that are known only at run time. It goes by way of a type that holds
// every value of `from`, which gives the same result as cast() for a sum of cases, not a product.
template <int ToWidth = kAnyWidth, int FromWidth = kAnyWidth>
BLIT_INLINE Bits128 cast_bits(DType to, DType from, Bits128 bits) {
  if (to == from) return bits;
  int64_t integer = 0;
  Complex<double> number{0, 0};
  visit_dtype<FromWidth>(from, [&]<class From>(std::type_identity<From>) {
    if constexpr (std::is_integral_v<From>) {
      integer = cast<int64_t>(reinterpret<From>(bits));
    } else {
      number = cast<Complex<double>>(reinterpret<From>(bits));
    }
  });
  visit_dtype<ToWidth>(to, [&]<class To>(std::type_identity<To>) {
    if (from == DType::UInt64) {
      bits = padded_bits(cast<To>(static_cast<uint64_t>(integer)));
    } else {
      bits = padded_bits(is_integer(from) ? cast<To>(integer) : cast<To>(number));
    }
  });
  return bits;
}

}  // namespace blit
