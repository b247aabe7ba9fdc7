// Floats to integers. Few bundles hold a NaN or a huge value. The others need no tests of single
// floats, and no 64-bit conversion, which only AVX-512 has for vectors.
#pragma once

#include "csrc/cpu/loops/vector.h"

namespace blit::cpu::BLIT_LEVEL {

template <class Float>
BLIT_INLINE Float float_at(const char* bundle, int64_t index) {
  Float value;
  memcpy(&value, bundle + index * sizeof(Float), sizeof(Float));
  return value;
}

// Whether every float is a number of a magnitude below 2^31, and without a sign unless `Signed`.
// Its highest 32 bits say so.
template <class Float, bool Signed>
BLIT_INLINE bool fits_int32(const char* bundle) {
  using Words = Vector<uint32_t>;
  Words largest{};
#pragma GCC unroll 16
  for (size_t at = 0; at < kBundle * sizeof(Float); at += kVectorBytes) {
    Words words;
    memcpy(&words, bundle + at, kVectorBytes);
    if constexpr (Signed) words &= 0x7FFFFFFF;
    largest = words > largest ? words : largest;
  }
  constexpr uint64_t kLast = std::bit_cast<Bits<sizeof(Float)>>(Float{0x1p31}) - 1;
  constexpr uint64_t kLimits = sizeof(Float) == 4 ? kLast << 32 | kLast : kLast;
  const auto limits = reinterpret_cast<Words>(Vector<uint64_t>{} + kLimits);
  return is_zero(reinterpret_cast<Vector<>>(largest > limits));
}

// Makes a bundle fit, with no change to what it gives as integers of 8 or 16 bits.
template <class Float>
[[gnu::noinline]] void clamp_bundle(Float* __restrict out, const char* bundle) {
  constexpr Float kLimit = 0x1p30;
  for (int64_t i = 0; i < kBundle; ++i) {
    auto value = float_at<Float>(bundle, i);
    value = __builtin_isnan(value) ? 0 : value;
    value = value > -kLimit ? value : -kLimit;
    out[i] = value < kLimit ? value : kLimit;
  }
}

template <class Integer, class Float>
BLIT_INLINE void truncate_bundle(Bits<sizeof(Integer)>* out, const char* bundle) {
  using Limits = std::numeric_limits<Integer>;
  if constexpr (sizeof(Integer) < 4) {
    alignas(kLineBytes) Float clamped[kBundle];
    if (!fits_int32<Float, true>(bundle)) {
      clamp_bundle(clamped, bundle);
      bundle = reinterpret_cast<const char*>(clamped);
    }
    for (int64_t i = 0; i < kBundle; ++i) {
      const auto whole = static_cast<int32_t>(float_at<Float>(bundle, i));
      out[i] = std::min<int32_t>(std::max<int32_t>(whole, Limits::min()), Limits::max());
    }
  } else if (fits_int32<Float, Limits::is_signed>(bundle)) {
    for (int64_t i = 0; i < kBundle; ++i) out[i] = static_cast<int32_t>(float_at<Float>(bundle, i));
  } else {
    for (int64_t i = 0; i < kBundle; ++i) out[i] = saturate<Integer>(float_at<Float>(bundle, i));
  }
}

#if BLIT_VECTOR_BYTES >= 32
// The instruction gives the lowest int32 for all that does not fit, which two masks put right. With
// no branch, the bundle also stays in registers.
template <>
BLIT_INLINE void truncate_bundle<int32_t, float>(uint32_t* out, const char* bundle) {
#pragma GCC unroll 8
  for (int at = 0; at < kBundle * 4; at += kVectorBytes) {
    Vector<float> floats;
    memcpy(&floats, bundle + at, kVectorBytes);
#if BLIT_VECTOR_BYTES == 64
    auto whole = reinterpret_cast<Vector<int32_t>>(_mm512_maskz_cvttps_epi32(0xFFFF, floats));
#else
    auto whole = reinterpret_cast<Vector<int32_t>>(_mm256_cvttps_epi32(floats));
#endif
    whole = floats < 0x1p31F ? whole : (floats >= 0x1p31F ? INT32_MAX : 0);
    memcpy(out + at / 4, &whole, kVectorBytes);
  }
}
#endif

}  // namespace blit::cpu::BLIT_LEVEL
