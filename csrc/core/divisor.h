// Division by a number that is known beforehand, as a multiplication.
#pragma once

#include <bit>
#include <type_traits>

#include "csrc/core/portable.h"

namespace blit {

BLIT_INLINE uint32_t high_product(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  return __umulhi(a, b);
#else
  return uint64_t{a} * b >> 32;
#endif
}

BLIT_INLINE uint64_t high_product(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<unsigned __int128>(a) * b >> 64;
#endif
}

// Granlund and Montgomery's division by an invariant, for dividends below half of Index's range.
template <class Index>
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value)
      : value_(static_cast<Index>(value)), shift_(std::bit_width(static_cast<Index>(value - 1))) {
    const Double excess = (Double{1} << shift_) - value_;
    magic_ = static_cast<Index>((excess << kBits) / value_ + 1);
  }

  BLIT_INLINE Index value() const { return value_; }

  // Divides `index` in place and returns the remainder.
  BLIT_INLINE Index split(Index& index) const {
    const Index quotient = (high_product(index, magic_) + index) >> shift_;
    const Index remainder = index - quotient * value_;
    index = quotient;
    return remainder;
  }

 private:
  static constexpr int kBits = sizeof(Index) * 8;
  using Double = std::conditional_t<kBits == 32, uint64_t, unsigned __int128>;

  Index value_;
  Index magic_;
  int shift_;
};

// The quotient alone, in two instructions, for divisors from 2 and dividends below 2^31.
class Quotient {
 public:
  Quotient() = default;
  explicit Quotient(int64_t divisor)
      : shift_(std::bit_width(static_cast<uint32_t>(divisor - 1)) - 1),
        magic_(static_cast<uint32_t>(ceil_div(int64_t{1} << (32 + shift_), divisor))) {}

  BLIT_INLINE uint32_t of(uint32_t dividend) const {
    return high_product(dividend, magic_) >> shift_;
  }

 private:
  int shift_;
  uint32_t magic_;
};

// The same in one instruction, for divisors from 2 and dividends below 2^32 / divisor.
class SmallDivisor {
 public:
  SmallDivisor() = default;
  explicit SmallDivisor(int value) : magic_(UINT32_MAX / value + 1) {}

  BLIT_INLINE uint32_t quotient(uint32_t dividend) const { return high_product(dividend, magic_); }

 private:
  uint32_t magic_;
};

}  // namespace blit
