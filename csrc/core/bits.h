// Elements as uninterpreted bits.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "csrc/core/portable.h"

namespace blit {

struct Bits128 {
  uint64_t low;
  uint64_t high;
};

template <int Width>
using Bits = std::conditional_t<
    Width == 1, uint8_t,
    std::conditional_t<Width == 2, uint16_t,
                       std::conditional_t<Width == 4, uint32_t,
                                          std::conditional_t<Width == 8, uint64_t, Bits128>>>>;

// Reads the leading bytes of `from` as a To.
template <class To, class From>
BLIT_INLINE To reinterpret(const From& from) {
  static_assert(sizeof(To) <= sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

template <class T>
BLIT_INLINE Bits<sizeof(T)> bits_of(const T& value) {
  return reinterpret<Bits<sizeof(T)>>(value);
}

template <class T>
BLIT_INLINE Bits128 padded_bits(const T& value) {
  Bits128 bits{0, 0};
  memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <class T>
BLIT_INLINE T load_unaligned(Address address) {
  T value;
  memcpy(static_cast<void*>(&value), pointer_at(address), sizeof(T));
  return value;
}

template <class T>
BLIT_INLINE void store_unaligned(Address address, const T& value) {
  memcpy(pointer_at(address), &value, sizeof(T));
}

}  // namespace blit
