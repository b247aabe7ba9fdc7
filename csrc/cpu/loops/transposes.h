// Transposition in registers, by width alone.
#pragma once

#include "csrc/cpu/loops/vector.h"

namespace blit::cpu::BLIT_LEVEL {

// Within each lane, alternates the elements of one half of `a` with those of `b`.
template <int Half, class V, int... I>
BLIT_INLINE V interleave(V a, V b, std::integer_sequence<int, I...> /*elements*/) {
  constexpr int kCount = sizeof...(I);
  constexpr int kSide = kLaneBytes * kCount / sizeof(V);
#ifdef __clang__
  return __builtin_shufflevector(
      a, b, (I / kSide * kSide + Half * kSide / 2 + I % kSide / 2 + I % 2 * kCount)...);
#else
  return __builtin_shuffle(
      a, b, V{(I / kSide * kSide + Half * kSide / 2 + I % kSide / 2 + I % 2 * kCount)...});
#endif
}

// Transposes a square in each lane. Whole vectors are read and single lanes are written, because
// the source's rows may all compete for one set of the cache, and those of a buffer do not.
template <int Width, int Bytes>
BLIT_INLINE void transpose_squares(Address dst, int64_t pitch, Address src,
                                   const int64_t* offsets) {
  using V = Vector<Bits<Width>, Bytes>;
  constexpr int kSide = kLaneBytes / Width;
  constexpr auto kElements = std::make_integer_sequence<int, Bytes / Width>{};
  constexpr int kRounds = std::countr_zero(unsigned{kSide});
  V rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) rows[i] = load<V>(src + offsets[i]);
#pragma GCC unroll 4
  for (int round = 0; round < kRounds; ++round) {
    V mixed[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide; i += 2) {
      mixed[i] = interleave<0>(rows[i / 2], rows[(i + kSide) / 2], kElements);
      mixed[i + 1] = interleave<1>(rows[i / 2], rows[(i + kSide) / 2], kElements);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  const int64_t square = pitch * kSide;
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i, dst += pitch) {
    store_lane<0>(dst, rows[i]);
    if constexpr (Bytes > 16) store_lane<1>(dst + square, rows[i]);
    if constexpr (Bytes > 32) {
      store_lane<2>(dst + 2 * square, rows[i]);
      store_lane<3>(dst + 3 * square, rows[i]);
    }
  }
}

// At a ragged edge the last step moves back, and transposes some elements twice.
template <int Width, int Bytes>
void transpose_vectors(Address dst, int64_t pitch, const Rows& src, int64_t columns) {
  constexpr int64_t kRows = kLaneBytes / Width;
  constexpr int64_t kColumns = Bytes / Width;
  const auto [base, offsets, rows] = src;
  for (int64_t next_row = 0; next_row < rows; next_row += kRows) {
    const int64_t row = std::min(next_row, rows - kRows);
    for (int64_t next_column = 0; next_column < columns; next_column += kColumns) {
      const int64_t column = std::min(next_column, columns - kColumns);
      transpose_squares<Width, Bytes>(dst + column * pitch + row * Width, pitch,
                                      base + column * Width, offsets + row);
    }
  }
}

template <int Width>
void transpose(Address dst, int64_t pitch, const Rows& src, int64_t columns) {
  if (std::min(src.count, columns) * Width >= kLaneBytes) {
    return columns * Width >= kVectorBytes
               ? transpose_vectors<Width, kVectorBytes>(dst, pitch, src, columns)
               : transpose_vectors<Width, kLaneBytes>(dst, pitch, src, columns);
  }
  const auto [base, offsets, rows] = src;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      store(dst + column * pitch + row * Width,
            load<Bits<Width>>(base + offsets[row] + column * Width));
    }
  }
}

// The compiler finds the shuffles for these two, given a constant number of channels.
template <int Width, int Channels>
void split(char* dst, const char* src, int64_t pitch, int64_t pixels, int64_t ahead) {
  for (int64_t next = 0; next < pixels; next += kBundle) {
    const int64_t first = std::min(next, pixels - kBundle);
    const char* in = src + first * Channels * Width;
    prefetch_all<kBundle * Channels * Width>(in, ahead);
    alignas(kLineBytes) Bits<Width> planes[Channels][kBundle];
    for (int64_t i = 0; i < kBundle; ++i) {
#pragma GCC unroll 4
      for (int c = 0; c < Channels; ++c) {
        Bits<Width> element;
        memcpy(&element, in + (i * Channels + c) * Width, Width);
        planes[c][i] = element;
      }
    }
    for (int c = 0; c < Channels; ++c) {
      store_all<kBundle * Width>(dst + c * pitch + first * Width, planes[c]);
    }
  }
}

template <int Width, int Channels>
void merge(char* dst, const char* src, int64_t pitch, int64_t pixels, int64_t ahead) {
  for (int64_t next = 0; next < pixels; next += kBundle) {
    const int64_t first = std::min(next, pixels - kBundle);
    alignas(kLineBytes) Bits<Width> planes[Channels][kBundle];
    for (int c = 0; c < Channels; ++c) {
      const char* plane = src + c * pitch + first * Width;
      prefetch_all<kBundle * Width>(plane, ahead);
      memcpy(planes[c], plane, sizeof(planes[c]));
    }
    alignas(kLineBytes) Bits<Width> out[kBundle * Channels];
    for (int64_t i = 0; i < kBundle; ++i) {
#pragma GCC unroll 4
      for (int c = 0; c < Channels; ++c) out[i * Channels + c] = planes[c][i];
    }
    store_all<sizeof(out)>(dst + first * Channels * Width, out);
  }
}

}  // namespace blit::cpu::BLIT_LEVEL
