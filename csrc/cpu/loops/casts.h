// Casts of whole blocks. A loop of a fixed length into a local array is one that compilers
// vectorise with no prologue, no remainder and no test for aliasing.
#pragma once

#include "csrc/cpu/loops/narrow_floats.h"
#include "csrc/cpu/loops/vector.h"

namespace blit::cpu::BLIT_LEVEL {

template <class To, class From>
BLIT_INLINE Bits<sizeof(To)> cast_element(Bits<sizeof(From)> bits) {
  using Result = Bits<sizeof(To)>;
  if constexpr (std::is_same_v<To, c10::BFloat16> && sizeof(From) == 1) {
    return cast_element<float, From>(bits) >> 16;  // Exact, so there is nothing to round.
  } else if constexpr (kIsNarrowFloat<From>) {
    return cast_element<To, float>(bits_of(Format<From>::decode(bits)));
  } else if constexpr (kIsNarrowFloat<To>) {
    return static_cast<Result>(Format<To>::encode(reinterpret<float>(bits)));
  } else if constexpr (std::is_same_v<From, Boolean>) {
    return cast_element<To, uint8_t>(bits < 1 ? bits : 1);
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return (std::is_floating_point_v<From> ? bits << 1 : bits) != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       std::numeric_limits<To>::digits <=
                           std::min(std::numeric_limits<From>::digits, 31)) {
    // Both limits are exact, so clamping does what saturate() does, in fewer instructions.
    constexpr From kLowest = std::numeric_limits<To>::min();
    constexpr From kHighest = std::numeric_limits<To>::max();
    From value = reinterpret<From>(bits);
    value = __builtin_isnan(value) ? 0 : value;
    value = value > kLowest ? value : kLowest;
    return static_cast<Result>(static_cast<int32_t>(value < kHighest ? value : kHighest));
  } else if constexpr (std::is_floating_point_v<To> && std::is_integral_v<From> &&
                       sizeof(From) < 4) {
    return bits_of(static_cast<To>(static_cast<int32_t>(reinterpret<From>(bits))));
  } else {
    return bits_of(cast<To>(reinterpret<From>(bits)));
  }
}

template <class To, class From>
BLIT_INLINE void cast_block(Bits<sizeof(To)>* out, const void* src) {
  const char* in = static_cast<const char*>(src);
  constexpr int64_t kFloats = kVectorBytes / sizeof(float);
  constexpr bool kFromHalf = kConvertsHalves && std::is_same_v<From, c10::Half>;
  constexpr bool kToHalf = kConvertsHalves && std::is_same_v<To, c10::Half>;
  if constexpr (kFromHalf && std::is_same_v<To, float>) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kBlock; i += kFloats) widen_halves(out + i, in + 2 * i);
  } else if constexpr (kToHalf && std::is_same_v<From, float>) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kBlock; i += kFloats) {
      narrow_to_halves(out + i, in + 4 * i);
    }
  } else if constexpr (kFromHalf || kToHalf) {
    alignas(kLineBytes) uint32_t floats[kBlock];
    cast_block<float, From>(floats, src);
    cast_block<To, float>(out, floats);
  } else {
    for (int64_t i = 0; i < kBlock; ++i) {
      Bits<sizeof(From)> bits;
      memcpy(&bits, in + i * sizeof(From), sizeof(From));
      out[i] = cast_element<To, From>(bits);
    }
  }
}

template <class To, class From>
void cast_blocks(char* dst, const char* src, int64_t blocks, const Hints& hints) {
  constexpr int kDstBytes = kBlock * sizeof(To);
  constexpr int kSrcBytes = kBlock * sizeof(From);
  const auto [streaming, ahead, dst_ahead] = hints;
  for (; blocks > 0; --blocks, dst += kDstBytes, src += kSrcBytes) {
    prefetch_all<kSrcBytes>(src, ahead);
    alignas(kLineBytes) Bits<sizeof(To)> out[kBlock];
    cast_block<To, From>(out, src);
    write_block<kDstBytes>(dst, out, streaming, dst_ahead);
  }
}

}  // namespace blit::cpu::BLIT_LEVEL
