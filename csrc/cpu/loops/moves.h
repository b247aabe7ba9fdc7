// Copy, swap and fill, of bytes.
#pragma once

#include "csrc/cpu/loops/vector.h"

namespace blit::cpu::BLIT_LEVEL {

// The bytes before `address` reaches a cache line, if there are so many.
BLIT_INLINE int64_t head_of(Address address, int64_t bytes) {
  return std::min(-address & (kLineBytes - 1), bytes);
}

// For a vector or more. The last one may overlap the one before it.
BLIT_INLINE void copy_vectors(Address dst, Address src, int64_t bytes) {
  const int64_t last = bytes - kVectorBytes;
#pragma GCC unroll 2
  for (int64_t at = 0; at < last; at += kVectorBytes) store(dst + at, load(src + at));
  store(dst + last, load(src + last));
}

inline void copy_in_cache(Address dst, Address src, int64_t bytes, Hints hints) {
  // From here on memcpy() repays its call, and the processor prefetches by itself.
  constexpr int64_t kLongRun = 4096;
  if (bytes < kVectorBytes || bytes > kLongRun) {
    memcpy(pointer_at(dst), pointer_at(src), bytes);
    return;
  }
  if (hints.ahead != 0) {
    for (int64_t at = 0; at < bytes; at += kLineBytes) prefetch(src + hints.ahead + at);
  }
  if (hints.dst_ahead != 0) {
    for (int64_t at = 0; at < bytes; at += kLineBytes) prefetch(dst + hints.dst_ahead + at);
  }
  copy_vectors(dst, src, bytes);
}

inline void copy(Address dst, Address src, int64_t bytes, Hints hints) {
  if (!hints.stream) return copy_in_cache(dst, src, bytes, hints);
  // Streaming part of a line is slow, so the edges take ordinary stores.
  int64_t at = head_of(dst, bytes);
  if (at != 0) {
    prefetch(src + hints.ahead);
    memcpy(pointer_at(dst), pointer_at(src), at);
  }
  for (; at + kLineBytes <= bytes; at += kLineBytes) {
    if (hints.ahead != 0) prefetch(src + hints.ahead + at);
    store_all<kLineBytes, true>(dst + at, pointer_at(src + at));
  }
  if (at != bytes) {
    prefetch(src + hints.ahead + bytes - 1);
    memcpy(pointer_at(dst + at), pointer_at(src + at), bytes - at);
  }
}

// For cells of Word to 2 * Word bytes: one word, or two that may overlap.
template <int Word>
void copy_short_cells(Address dst, Address src, Cells cells) {
  const int64_t last = cells.bytes - Word;
  if (last == 0) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < cells.count; ++i, dst += cells.dst_stride, src += cells.src_stride) {
      memcpy(pointer_at(dst), pointer_at(src), Word);
    }
    return;
  }
  for (int64_t i = 0; i < cells.count; ++i, dst += cells.dst_stride, src += cells.src_stride) {
    memcpy(pointer_at(dst), pointer_at(src), Word);
    memcpy(pointer_at(dst + last), pointer_at(src + last), Word);
  }
}

inline void copy_cells(Address dst, Address src, Cells cells) {
  if (cells.bytes < 2) return copy_short_cells<1>(dst, src, cells);
  if (cells.bytes < 4) return copy_short_cells<2>(dst, src, cells);
  if (cells.bytes < 8) return copy_short_cells<4>(dst, src, cells);
  if (cells.bytes < 16) return copy_short_cells<8>(dst, src, cells);
  if (cells.bytes <= 32) return copy_short_cells<16>(dst, src, cells);
  if (cells.bytes < kVectorBytes) return copy_short_cells<32>(dst, src, cells);
  for (int64_t i = 0; i < cells.count; ++i, dst += cells.dst_stride, src += cells.src_stride) {
    copy_vectors(dst, src, cells.bytes);
  }
}

inline void swap_few(Address a, Address b, int64_t bytes) {
  if (bytes == 0) return;
  char saved[kLineBytes];
  memcpy(saved, pointer_at(a), bytes);
  memcpy(pointer_at(a), pointer_at(b), bytes);
  memcpy(pointer_at(b), saved, bytes);
}

// It never streams: the lines that it writes are in the cache, since it has just read them.
inline void swap(Address a, Address b, int64_t bytes, Hints hints) {
  int64_t at = head_of(a, bytes);
  swap_few(a, b, at);
  for (; at + kLineBytes <= bytes; at += kLineBytes) {
    if (hints.ahead != 0) {
      prefetch(a + at + hints.dst_ahead);
      prefetch(b + at + hints.ahead);
    }
    for (int i = 0; i < kLineBytes; i += kVectorBytes) {
      const Vector<> of_a = load(a + at + i);
      store(a + at + i, load(b + at + i));
      store(b + at + i, of_a);
    }
  }
  swap_few(a + at, b + at, bytes - at);
}

inline void fill(Address dst, int64_t bytes, Bits128 pattern, Hints hints) {
  const Repeated repeated(pattern);
  const auto fill_few = [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kVectorBytes) {
      const int64_t size = std::min(end - begin, int64_t{kVectorBytes});
      memcpy(pointer_at(dst + begin), pointer_at(repeated.at(begin)), size);
    }
  };
  int64_t at = head_of(dst, bytes);
  fill_few(0, at);
  const Vector<> vector = load(repeated.at(at));
  for (; at + kLineBytes <= bytes; at += kLineBytes) {
    if (!hints.stream && hints.dst_ahead != 0) prefetch(dst + at + hints.dst_ahead);
    for (int i = 0; i < kLineBytes; i += kVectorBytes) {
      hints.stream ? stream(dst + at + i, vector) : store(dst + at + i, vector);
    }
  }
  fill_few(at, bytes);
}

}  // namespace blit::cpu::BLIT_LEVEL
