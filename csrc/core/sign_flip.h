#pragma once

#include "csrc/core/bits.h"
#include "csrc/core/dtype.h"

namespace blit {

// Turns the stored bits of a conjugate or negative view into its logical value, and back.
class SignFlip {
 public:
  constexpr SignFlip() = default;

  constexpr explicit SignFlip(Element element) {
    const int bits = element.width() * 8;
    if (is_complex(element.dtype)) {
      if (element.neg) toggle(bits / 2 - 1);
      if (element.neg != element.conj) toggle(bits - 1);
    } else if (element.neg && is_integer(element.dtype)) {
      mask_.low = ~uint64_t{0};
      carry_ = 1;
    } else if (element.neg) {
      toggle(bits - 1);
      unsigned_zero_ = has_unsigned_zero(element.dtype);
    }
  }

  constexpr bool active() const { return (mask_.low | mask_.high) != 0; }

  template <class Raw>
  BLIT_INLINE Raw operator()(Raw bits) const {
    if constexpr (sizeof(Raw) == sizeof(Bits128)) {
      return {bits.low ^ mask_.low, bits.high ^ mask_.high};
    } else {
      if (sizeof(Raw) == 1 && unsigned_zero_ && (bits & 0x7F) == 0) return bits;
      return static_cast<Raw>((bits ^ static_cast<Raw>(mask_.low)) + carry_);
    }
  }

 private:
  constexpr void toggle(int bit) {
    (bit < 64 ? mask_.low : mask_.high) ^= uint64_t{1} << (bit % 64);
  }

  Bits128 mask_{0, 0};
  uint8_t carry_ = 0;
  bool unsigned_zero_ = false;  // The bits of "-0" are the type's NaN, so both stay as they are.
};

// The flips around a cast. Within one dtype they fold into one, which keeps every other bit.
struct CastFlips {
  SignFlip before;
  SignFlip after;

  constexpr CastFlips(Element to, Element from) {
    if (to.dtype == from.dtype) {
      before = SignFlip({from.dtype, to.conj != from.conj, to.neg != from.neg});
    } else {
      before = SignFlip(from);
      after = SignFlip(to);
    }
  }

  constexpr bool active() const { return before.active() || after.active(); }
};

}  // namespace blit
