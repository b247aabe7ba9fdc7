// Casts of whole bundles. A loop of a fixed length into a local array is one that compilers
// vectorise with no prologue, no remainder and no test for aliasing.
#pragma once

#include "csrc/cpu/loops/narrow_floats.h"
#include "csrc/cpu/loops/truncation.h"
#include "csrc/cpu/loops/vector.h"

namespace blit::cpu::BLIT_LEVEL {

template <class To, class From>
BLIT_INLINE Bits<sizeof(To)> cast_element(Bits<sizeof(From)> bits) {
  using Result = Bits<sizeof(To)>;
  if constexpr (std::is_same_v<To, c10::BFloat16> && std::is_same_v<From, Boolean>) {
    constexpr Result kOne = 0x3F80;
    return bits == 0 ? 0 : kOne;
  } else if constexpr (std::is_same_v<To, c10::BFloat16> && sizeof(From) == 1) {
    return cast_element<float, From>(bits) >> 16;  // Exact, so there is nothing to round.
  } else if constexpr (kIsNarrowFloat<From>) {
    return cast_element<To, float>(bits_of(Format<From>::decode(bits)));
  } else if constexpr (kIsNarrowFloat<To>) {
    return static_cast<Result>(Format<To>::encode(reinterpret<float>(bits)));
  } else if constexpr (std::is_same_v<From, Boolean>) {
    return cast_element<To, uint8_t>(bits < 1 ? bits : 1);
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return (std::is_floating_point_v<From> ? bits << 1 : bits) != 0;
  } else if constexpr (std::is_floating_point_v<To> && std::is_integral_v<From> &&
                       sizeof(From) < 4) {
    return bits_of(static_cast<To>(static_cast<int32_t>(reinterpret<From>(bits))));
  } else {
    return bits_of(cast<To>(reinterpret<From>(bits)));
  }
}

// Between complex128 and its real parts. Compilers do not vectorise a loop over such pairs.
template <bool ToComplex>
BLIT_INLINE void move_real_parts(void* out, const char* in) {
  constexpr int kLanes = kVectorBytes / sizeof(double);
  constexpr int kNumbers = ToComplex ? kLanes / 2 : kLanes;  // In a vector of the result.
#pragma GCC unroll 32
  for (int i = 0; i < kBundle / kNumbers; ++i) {
    Vector<double> parts{};
#pragma GCC unroll 8
    for (int k = 0; k < kNumbers; ++k) {
      double part;
      memcpy(&part, in + (i * kNumbers + k) * (ToComplex ? 8 : 16), sizeof(part));
      parts[ToComplex ? 2 * k : k] = part;
    }
    memcpy(static_cast<char*>(out) + i * kVectorBytes, &parts, kVectorBytes);
  }
}

template <class To, class From>
BLIT_INLINE void cast_bundle(Bits<sizeof(To)>* out, const void* src) {
  const char* in = static_cast<const char*>(src);
  constexpr int64_t kFloats = kVectorBytes / sizeof(float);
  constexpr bool kFromHalf = kConvertsHalves && std::is_same_v<From, c10::Half>;
  constexpr bool kToHalf = kConvertsHalves && std::is_same_v<To, c10::Half>;
  if constexpr (kFromHalf && std::is_same_v<To, float>) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kBundle; i += kFloats) widen_halves(out + i, in + 2 * i);
  } else if constexpr (kToHalf && std::is_same_v<From, float>) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kBundle; i += 2 * kFloats) narrow_to_halves(out + i, in + 4 * i);
  } else if constexpr (kFromHalf || kToHalf) {
    alignas(kLineBytes) uint32_t floats[kBundle];
    cast_bundle<float, From>(floats, src);
    cast_bundle<To, float>(out, floats);
  } else if constexpr (kIsComplex<To> || kIsComplex<From>) {
    move_real_parts<kIsComplex<To>>(out, in);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    truncate_bundle<To, From>(out, in);
  } else {
    for (int64_t i = 0; i < kBundle; ++i) {
      Bits<sizeof(From)> bits;
      memcpy(&bits, in + i * sizeof(From), sizeof(From));
      out[i] = cast_element<To, From>(bits);
    }
  }
}

template <class To, class From>
void cast_bundles(char* dst, const char* src, int64_t bundles, const Hints& hints) {
  constexpr int kDstBytes = kBundle * sizeof(To);
  constexpr int kSrcBytes = kBundle * sizeof(From);
  const bool streaming = hints.stream;
  const int64_t ahead = hints.ahead;
  const int64_t dst_ahead = hints.dst_ahead;
  for (; bundles > 0; --bundles, dst += kDstBytes, src += kSrcBytes) {
    prefetch_all<kSrcBytes>(src, ahead);
    alignas(kLineBytes) Bits<sizeof(To)> out[kBundle];
    cast_bundle<To, From>(out, src);
    write_bundle<kDstBytes>(dst, out, streaming, dst_ahead);
  }
}

}  // namespace blit::cpu::BLIT_LEVEL
