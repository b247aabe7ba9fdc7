// Packs cells that are tiny and close together, a lane's worth at a time: three channels of four,
// every other element, each element twice, or all in reverse.
#pragma once

#include "csrc/cpu/loops/vector.h"

namespace blit::cpu::BLIT_LEVEL {

constexpr int kMaxShuffledBytes = kLaneBytes / 2;

// Where each byte of a lane comes from, by the cells' bytes and then their stride, less one each.
// A cell that is longer than Width repeats its first bytes.
template <int Width>
struct ShuffleOrders {
  uint8_t of[kMaxShuffledBytes][kMaxShuffledBytes][kLaneBytes] = {};

  constexpr ShuffleOrders() {
    for (int bytes = 1; bytes <= kMaxShuffledBytes; ++bytes) {
      for (int stride = 1; stride <= kMaxShuffledBytes; ++stride) {
        for (int i = 0; i < kLaneBytes; ++i) {
          of[bytes - 1][stride - 1][i] = (i / bytes * stride + i % bytes % Width) % kLaneBytes;
        }
      }
    }
  }
};

// Every other cell, by cutting words of twice the width short. The last cell has no such word.
template <int Bytes>
BLIT_INLINE int64_t take_alternate_cells(Address& dst, Address& src, int64_t count) {
  for (; count > kBundle; count -= kBundle, dst += kBundle * Bytes, src += 2 * kBundle * Bytes) {
    Bits<Bytes> cells[kBundle];
    for (int64_t i = 0; i < kBundle; ++i)
      cells[i] = static_cast<Bits<Bytes>>(load<Bits<2 * Bytes>>(src + 2 * i * Bytes));
    memcpy(pointer_at(dst), cells, sizeof(cells));
  }
  return count;
}

// Moves `dst` and `src` on, and returns the cells that are left: all if they do not suit it, and
// otherwise the last few, whose lanes would pass the end of either side.
template <int Width>
BLIT_INLINE Cells shuffle_cells([[maybe_unused]] Address& dst, [[maybe_unused]] Address& src,
                                const Cells& cells) {
  auto [count, bytes, dst_stride, src_stride] = cells;
#if BLIT_VECTOR_BYTES > 16
  static constexpr ShuffleOrders<Width> kOrders;
  const int64_t pitch = std::max(bytes, src_stride);
  if (pitch > kMaxShuffledBytes || dst_stride != bytes || src_stride == 0 || count < kLaneBytes)
    return cells;
  if (bytes <= Width && src_stride == 2 * bytes) {
    if (bytes == 1) count = take_alternate_cells<1>(dst, src, count);
    if (bytes == 2) count = take_alternate_cells<2>(dst, src, count);
    if (bytes == 4) count = take_alternate_cells<4>(dst, src, count);
  }
  const auto order = load<__m128i>(address_of(kOrders.of[bytes - 1][src_stride - 1]));
  const int at_once = kLaneBytes / static_cast<int>(pitch);
  const int64_t slowest = std::min(bytes, src_stride);
  for (; (count - 1) * slowest >= kLaneBytes; count -= at_once) {
    store(dst, _mm_shuffle_epi8(load<__m128i>(src), order));
    dst += at_once * bytes;
    src += at_once * src_stride;
  }
#endif
  return {count, bytes, dst_stride, src_stride};
}

// The same for cells that adjoin and run backwards in the source. By their bytes, less one: a lane
// that ends with a cell gives its whole cells, the last first.
struct ReverseOrders {
  uint8_t of[kMaxShuffledBytes][kLaneBytes] = {};

  constexpr ReverseOrders() {
    for (int bytes = 1; bytes <= kMaxShuffledBytes; ++bytes) {
      for (int i = 0; i < kLaneBytes / bytes * bytes; ++i)
        of[bytes - 1][i] = kLaneBytes - (i / bytes + 1) * bytes + i % bytes;
    }
  }
};

BLIT_INLINE Cells reverse_cells([[maybe_unused]] Address& dst, [[maybe_unused]] Address& src,
                                const Cells& cells) {
  auto [count, bytes, dst_stride, src_stride] = cells;
#if BLIT_VECTOR_BYTES > 16
  static constexpr ReverseOrders kOrders;
  if (bytes > kMaxShuffledBytes || dst_stride != bytes || src_stride != -bytes) return cells;
  const auto order = load<__m128i>(address_of(kOrders.of[bytes - 1]));
  const int at_once = kLaneBytes / static_cast<int>(bytes);
#pragma GCC unroll 4
  for (; count * bytes >= kLaneBytes; count -= at_once) {
    store(dst, _mm_shuffle_epi8(load<__m128i>(src + bytes - kLaneBytes), order));
    dst += at_once * bytes;
    src -= at_once * bytes;
  }
#endif
  return {count, bytes, dst_stride, src_stride};
}

}  // namespace blit::cpu::BLIT_LEVEL
