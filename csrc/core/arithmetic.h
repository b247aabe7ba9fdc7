// The rules of add_ and sequence_, and the scalar operands that they and fill_ take.
#pragma once

#include "csrc/core/cast.h"
#include "csrc/core/plan.h"
#include "csrc/core/sign_flip.h"

namespace blit {

template <class T>
constexpr bool kCanAdd = !std::is_same_v<T, Boolean>;
template <class T>
constexpr bool kCanCount = kCanAdd<T> && !kIsComplex<T>;

// `addend` holds a value of addend_dtype(T).
template <class T>
BLIT_INLINE T add(T element, Bits128 addend) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(element) + addend.low);
  } else if constexpr (std::is_same_v<T, double>) {
    return element + reinterpret<double>(addend);
  } else if constexpr (kIsComplex<T>) {
    using Sum = std::conditional_t<sizeof(T) == 16, double, float>;
    const auto parts = reinterpret<Complex<Sum>>(addend);
    return {add(element.real, padded_bits(parts.real)), add(element.imag, padded_bits(parts.imag))};
  } else {
    return cast<T>(to_builtin(element) + reinterpret<float>(addend));
  }
}

// `start` and `step` hold values of term_dtype(T).
template <class T>
BLIT_INLINE T sequence_term(uint64_t start, uint64_t step, int64_t position) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(start + static_cast<uint64_t>(position) * step);
  } else {
    // The product is rounded before the sum. The host is built without contraction for this.
#ifdef __CUDA_ARCH__
    const double product = __dmul_rn(static_cast<double>(position), reinterpret<double>(step));
#else
    const double product = static_cast<double>(position) * reinterpret<double>(step);
#endif
    return cast<T>(reinterpret<double>(start) + product);
  }
}

// Converts one element where it lies, to the stored bits of `to`.
template <int ToWidth = kAnyWidth>
BLIT_INLINE Bits128 read_element(Address address, Element from, Element to) {
  Bits128 bits{0, 0};
  const int width = from.width();
  BLIT_NO_UNROLL
  for (int i = 0; i < width; ++i) {
    const uint64_t byte = uint64_t{*pointer_at<uint8_t>(address + i)} << (i % 8 * 8);
    bits = i < 8 ? Bits128{bits.low | byte, 0} : Bits128{bits.low, bits.high | byte};
  }
  const CastFlips flips(to, from);
  const auto flip = [](const SignFlip& sign, int bytes, Bits128 raw) {
    if (bytes == 1) return Bits128{sign(static_cast<uint8_t>(raw.low)), 0};
    return bytes == kMaxWidth ? sign(raw) : Bits128{sign(raw.low), 0};
  };
  bits = cast_bits<ToWidth>(to.dtype, from.dtype, flip(flips.before, width, bits));
  return flip(flips.after, to.width(), bits);
}

}  // namespace blit
