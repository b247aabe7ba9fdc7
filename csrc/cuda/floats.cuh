// A vector to and from float32, by the rules of convert_.
#pragma once

#include <cmath>

#include "csrc/core/cast.h"
#include "csrc/core/rounding.h"
#include "csrc/cuda/vector.cuh"

namespace blit::cuda {

template <int Width>
using UsualFloat = std::conditional_t<Width == 1, c10::Float8_e4m3fn,
                                      std::conditional_t<Width == 2, c10::BFloat16, float>>;

// As visit_dtype(), for those that convert_ takes. The usual one of each width is tried first. It
// has a switch of its own: through visit_dtype(), the tile kernels take up to 18 more registers.
template <int Width, class Visitor>
BLIT_DEVICE void visit_scalable(DType dtype, const Visitor& visitor) {
  using Usual = UsualFloat<Width>;
  if (Width == 4 || dtype == (Width == 1 ? DType::Float8_e4m3fn : DType::BFloat16))
    return visitor(std::type_identity<Usual>{});
  switch (dtype) {
#define BLIT_CASE(id, name, width, type)                                                          \
  case DType::id:                                                                                 \
    if constexpr (Width == (width) && Rounding::knows(DType::id) && !std::is_same_v<type, Usual>) \
      return visitor(std::type_identity<type>{});                                                 \
    break;
    BLIT_DTYPES(BLIT_CASE)
#undef BLIT_CASE
  }
  __builtin_unreachable();
}

template <class T, int Width, int Lanes>
BLIT_DEVICE float lane_as_float(const Vector<Width, Lanes>& vector, int lane) {
  if constexpr (std::is_same_v<T, c10::BFloat16>) {
    const uint32_t pair = vector.words[lane / 2];
    return reinterpret<float>(lane % 2 == 0 ? pair << 16 : pair & 0xFFFF0000U);
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  } else if constexpr (std::is_same_v<T, c10::Float8_e4m3fn>) {
    const auto pair = static_cast<uint16_t>(vector.words[lane / 4] >> lane / 2 % 2 * 16);
    const __half2 halves = __nv_cvt_fp8x2_to_halfraw2(pair, __NV_E4M3);
    return lane % 2 == 0 ? __low2float(halves) : __high2float(halves);
#endif
  } else {
    return cast<float>(reinterpret<T>(vector[lane]));
  }
}

template <int Width, int Lanes>
BLIT_DEVICE void decode(DType dtype, const Vector<Width, Lanes>& vector, float (&values)[Lanes]) {
  visit_scalable<Width>(dtype, [&]<class T>(std::type_identity<T>) {
    BLIT_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) values[lane] = lane_as_float<T>(vector, lane);
  });
}

BLIT_DEVICE uint32_t magnitude_of(float value) { return bits_of(value) & kMagnitudeBits; }

constexpr float kModerate = 0x1p56F;

template <int Lanes>
BLIT_DEVICE bool are_moderate(const float (&values)[Lanes]) {
  float sum = fabsf(values[0]);
  BLIT_UNROLL
  for (int lane = 1; lane < Lanes; ++lane) sum += fabsf(values[lane]);
  return sum < kModerate;
}

// IEEE division. With the divisor's reciprocal, a product and one correction give the same bits
// (Brisebarre, Muller and Raina, 2004), unless a step overflows or underflows. That leaves out no
// quotient above 2^-46, so `may_hurry` says that none overflows and that they are bound for a byte.
template <int Lanes>
BLIT_DEVICE void divide(float (&values)[Lanes], float divisor, bool may_hurry,
                        const CodeCeiling& ceiling) {
  if (may_hurry && divisor != ceiling.scale && divisor >= 1 / kModerate && divisor <= kModerate) {
    const float reciprocal = 1 / divisor;
    BLIT_UNROLL
    for (float& value : values) {
      const float rough = scaled(value, reciprocal, false);
      value = fmaf(-reciprocal, fmaf(divisor, rough, -value), rough);  // These signs keep -0.
    }
  } else {
    BLIT_UNROLL
    for (float& value : values) value = ceiling.quotient(value, divisor);
  }
}

template <class T>
BLIT_DEVICE Bits<sizeof(T)> nearest(float value, [[maybe_unused]] const Rounding& rounding) {
  if constexpr (std::is_integral_v<T>) {
    return bits_of(cast<T>(rintf(value)));
  } else if constexpr (sizeof(T) == 1 && !std::is_same_v<T, c10::Float8_e4m3fn>) {
    return bits_of(cast<T>(rounding.clamped(value)));
  } else {
    return bits_of(cast<T>(value));
  }
}

// The GPU's own conversions take two at a time.
template <class T>
BLIT_DEVICE uint32_t nearest_pair(float low, float high, const Rounding& rounding) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  if constexpr (std::is_same_v<T, c10::Float8_e4m3fn>)
    return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, __NV_E4M3);
  if constexpr (std::is_same_v<T, c10::Float8_e5m2>)
    return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, __NV_E5M2);
#endif
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, c10::BFloat16>)
    return reinterpret<uint32_t>(__floats2bfloat162_rn(low, high));
  if constexpr (std::is_same_v<T, c10::Half>)
    return reinterpret<uint32_t>(__floats2half2_rn(low, high));
#endif
  return nearest<T>(low, rounding) | uint32_t{nearest<T>(high, rounding)} << 8 * sizeof(T);
}

template <class T, int Lanes>
BLIT_DEVICE Vector<sizeof(T), Lanes> nearest_vector(const float (&values)[Lanes],
                                                    const Rounding& rounding) {
  constexpr int kWidth = sizeof(T);
  Vector<kWidth, Lanes> vector;
  BLIT_UNROLL
  for (int i = 0; i < Vector<kWidth, Lanes>::kWords; ++i) {
    const float* next = values + i * 4 / kWidth;
    if constexpr (Lanes == 1 || kWidth == 4) {
      vector.words[i] = nearest<T>(next[0], rounding);
    } else if constexpr (kWidth == 2) {
      vector.words[i] = nearest_pair<T>(next[0], next[1], rounding);
    } else {
      vector.words[i] = __byte_perm(nearest_pair<T>(next[0], next[1], rounding),
                                    nearest_pair<T>(next[2], next[3], rounding), 0x5410);
    }
  }
  return vector;
}

// The dtypes with an unsigned zero take most of the code, and can be left out.
template <int Width, bool AnyDType = true, int Lanes>
BLIT_DEVICE Vector<Width, Lanes> encode(DType dtype, const Rounding& rounding,
                                        const float (&values)[Lanes]) {
  Vector<Width, Lanes> vector;
  visit_scalable<Width>(dtype, [&]<class T>(std::type_identity<T>) {
    if (!AnyDType &&
        (std::is_same_v<T, c10::Float8_e4m3fnuz> || std::is_same_v<T, c10::Float8_e5m2fnuz>))
      __builtin_unreachable();
    vector = nearest_vector<T>(values, rounding);
  });
  return vector;
}

// Calls `visitor(std::integral_constant<int, width>)`, for the widths that convert_ takes.
template <class Visitor>
void visit_scalable_width(int width, const Visitor& visitor) {
  visit_width(width, [&](auto known) {
    if constexpr (decltype(known)::value <= 4) visitor(known);
  });
}

}  // namespace blit::cuda
