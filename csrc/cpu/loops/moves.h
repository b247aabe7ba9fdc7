// Copy, swap and fill, of bytes.
#pragma once

#include "csrc/cpu/loops/shuffle.h"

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

// With aligned stores, for two vectors or more.
inline void copy_many_vectors(Address dst, Address src, int64_t bytes) {
  const int64_t head = -dst & (kVectorBytes - 1);
  store(dst, load(src));
  copy_vectors(dst + head, src + head, bytes - head);
}

inline void copy_in_cache(Address dst, Address src, int64_t bytes, const Hints& hints) {
  // From here on memcpy() repays its call, and the processor prefetches by itself.
  constexpr int64_t kLongRun = 4096;
  const int64_t ahead = hints.ahead;
  const int64_t dst_ahead = hints.dst_ahead;
  if (bytes > kLongRun && hints.avoids_memcpy) return copy_many_vectors(dst, src, bytes);
  if (bytes < kVectorBytes || bytes > kLongRun) {
    memcpy(pointer_at(dst), pointer_at(src), bytes);
    return;
  }
  if (ahead != 0) {
    for (int64_t at = 0; at < bytes; at += kLineBytes) prefetch(src + ahead + at);
  }
  if (dst_ahead != 0) {
    for (int64_t at = 0; at < bytes; at += kLineBytes) prefetch(dst + dst_ahead + at);
  }
  copy_vectors(dst, src, bytes);
}

// A core waits for memory, and its prefetcher runs only so far ahead of one stream. So it reads
// four at once. Returns the bytes that it has copied.
inline int64_t stream_quarters(Address dst, Address src, int64_t bytes) {
  constexpr int kStreams = 4;
  const int64_t quarter = bytes / kStreams & -kLineBytes;
  for (int64_t at = 0; at < quarter; at += kLineBytes) {
#pragma GCC unroll 4
    for (int k = 0; k < kStreams; ++k)
      store_all<kLineBytes, true>(pointer_at(dst + k * quarter + at),
                                  pointer_at(src + k * quarter + at));
  }
  return kStreams * quarter;
}

inline void copy(Address dst, Address src, int64_t bytes, const Hints& hints) {
  if (!hints.stream) return copy_in_cache(dst, src, bytes, hints);
  const int64_t ahead = hints.ahead;
  // Streaming part of a line is slow, so the edges take ordinary stores.
  int64_t at = head_of(dst, bytes);
  if (at != 0) {
    prefetch(src + ahead);
    memcpy(pointer_at(dst), pointer_at(src), at);
  }
  if (hints.in_quarters) at += stream_quarters(dst + at, src + at, bytes - at);
  for (; at + kLineBytes <= bytes; at += kLineBytes) {
    if (ahead != 0) prefetch(src + ahead + at);
    store_all<kLineBytes, true>(pointer_at(dst + at), pointer_at(src + at));
  }
  if (at != bytes) {
    prefetch(src + ahead + bytes - 1);
    memcpy(pointer_at(dst + at), pointer_at(src + at), bytes - at);
  }
}

// For cells of Word to 2 * Word bytes: one word, or two that may overlap.
template <int Word>
void copy_short_cells(Address dst, Address src, const Cells& cells) {
  const auto [count, bytes, dst_stride, src_stride] = cells;
  const int64_t last = bytes - Word;
  if (last == 0) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i, dst += dst_stride, src += src_stride) {
      memcpy(pointer_at(dst), pointer_at(src), Word);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i, dst += dst_stride, src += src_stride) {
    memcpy(pointer_at(dst), pointer_at(src), Word);
    memcpy(pointer_at(dst + last), pointer_at(src + last), Word);
  }
}

inline void copy_cells(Address dst, Address src, const Cells& all) {
  const Cells cells = all.src_stride < 0 ? reverse_cells(dst, src, all)
                                         : shuffle_cells<kMaxShuffledBytes>(dst, src, all);
  const auto [count, bytes, dst_stride, src_stride] = cells;
  if (bytes < 2) return copy_short_cells<1>(dst, src, cells);
  if (bytes < 4) return copy_short_cells<2>(dst, src, cells);
  if (bytes < 8) return copy_short_cells<4>(dst, src, cells);
  if (bytes < 16) return copy_short_cells<8>(dst, src, cells);
  if (bytes <= 32) return copy_short_cells<16>(dst, src, cells);
  if (bytes < kVectorBytes) return copy_short_cells<32>(dst, src, cells);
  for (int64_t i = 0; i < count; ++i, dst += dst_stride, src += src_stride) {
    copy_vectors(dst, src, bytes);
  }
}

template <int Width>
void copy_lines(Address dst, Address src, const JointAxis& line, const JointAxis& lines) {
  const auto [count, dst_stride, src_stride] = line;
  const auto [height, dst_pitch, src_pitch] = lines;
  for (int64_t i = 0; i < height; ++i, dst += dst_pitch, src += src_pitch) {
    Address to = dst;
    Address from = src;
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; ++j, to += dst_stride, from += src_stride)
      memcpy(pointer_at(to), pointer_at(from), Width);
  }
}

inline void stream_cells(Address dst, Address src, const Cells& cells, int64_t ahead) {
  const auto [count, bytes, dst_stride, src_stride] = cells;
  for (int64_t i = 0; i < count; ++i, dst += dst_stride, src += src_stride) {
    prefetch_runs(src + ahead, bytes, 1, 0);
    for (int64_t at = 0; at < bytes; at += kLineBytes) {
      store_all<kLineBytes, true>(pointer_at(dst + at), pointer_at(src + at));
    }
  }
}

template <int Word>
void gather_short_cells(Address dst, const Rows& src, int64_t bytes) {
  const auto [base, offsets, count] = src;
  const int64_t last = bytes - Word;
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i, dst += bytes) {
    memcpy(pointer_at(dst), pointer_at(base + offsets[i]), Word);
    if (last != 0) memcpy(pointer_at(dst + last), pointer_at(base + offsets[i] + last), Word);
  }
}

inline void gather_cells(Address dst, const Rows& src, int64_t bytes) {
  if (bytes < 2) return gather_short_cells<1>(dst, src, bytes);
  if (bytes < 4) return gather_short_cells<2>(dst, src, bytes);
  if (bytes < 8) return gather_short_cells<4>(dst, src, bytes);
  if (bytes < 16) return gather_short_cells<8>(dst, src, bytes);
  if (bytes <= 32) return gather_short_cells<16>(dst, src, bytes);
  if (bytes < kVectorBytes) return gather_short_cells<32>(dst, src, bytes);
  for (int64_t i = 0; i < src.count; ++i)
    copy_vectors(dst + i * bytes, src.base + src.offsets[i], bytes);
}

inline void swap_few(Address a, Address b, int64_t bytes) {
  if (bytes == 0) return;
  char saved[kLineBytes];
  memcpy(saved, pointer_at(a), bytes);
  memcpy(pointer_at(a), pointer_at(b), bytes);
  memcpy(pointer_at(b), saved, bytes);
}

// It never streams: the lines that it writes are in the cache, since it has just read them.
inline void swap(Address a, Address b, int64_t bytes, const Hints& hints) {
  const int64_t ahead = hints.ahead;
  const int64_t dst_ahead = hints.dst_ahead;
  int64_t at = head_of(a, bytes);
  swap_few(a, b, at);
  for (; at + kLineBytes <= bytes; at += kLineBytes) {
    if (ahead != 0) {
      prefetch(a + at + dst_ahead);
      prefetch(b + at + ahead);
    }
    for (int i = 0; i < kLineBytes; i += kVectorBytes) {
      const Vector<> of_a = load(a + at + i);
      store(a + at + i, load(b + at + i));
      store(b + at + i, of_a);
    }
  }
  swap_few(a + at, b + at, bytes - at);
}

// Two words that may overlap, if `bytes` is from one word to two.
template <int Word>
BLIT_INLINE bool fill_words(Address dst, int64_t bytes, Vector<> pattern) {
  if (bytes < Word) return false;
  memcpy(pointer_at(dst), &pattern, Word);
  memcpy(pointer_at(dst + bytes - Word), &pattern, Word);
  return true;
}

// Less than a line. Every store starts on an element, since `bytes` is a number of whole ones.
BLIT_INLINE void fill_few(Address dst, int64_t bytes, Vector<> pattern) {
  for (; bytes > 2 * kLaneBytes; bytes -= kLaneBytes, dst += kLaneBytes) {
    memcpy(pointer_at(dst), &pattern, kLaneBytes);
  }
  if (fill_words<16>(dst, bytes, pattern) || fill_words<8>(dst, bytes, pattern)) return;
  if (fill_words<4>(dst, bytes, pattern) || fill_words<2>(dst, bytes, pattern)) return;
  fill_words<1>(dst, bytes, pattern);
}

template <int Width>
BLIT_INLINE Vector<> repeat_element(Address element) {
  if constexpr (Width == kMaxWidth) {
    return repeated(load<Bits128>(element));
  } else {
    return reinterpret_cast<Vector<>>(Vector<Bits<Width>>{} + load<Bits<Width>>(element));
  }
}

template <int Width>
void spread(Address dst, Address src, const Cells& cells, bool streaming) {
  const auto [count, bytes, dst_stride, src_stride] = shuffle_cells<Width>(dst, src, cells);
  const int64_t last = bytes - kVectorBytes;
  if (last < 0) {
    for (int64_t i = 0; i < count; ++i, dst += dst_stride, src += src_stride) {
      fill_few(dst, bytes, repeat_element<Width>(src));
    }
    return;
  }
  if (streaming && (dst | bytes | dst_stride) % kLineBytes == 0) {
    for (int64_t i = 0; i < count; ++i, dst += dst_stride, src += src_stride) {
      const Vector<> vector = repeat_element<Width>(src);
      for (int64_t at = 0; at < bytes; at += kVectorBytes) stream(pointer_at(dst + at), vector);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i, dst += dst_stride, src += src_stride) {
    const Vector<> vector = repeat_element<Width>(src);
#pragma GCC unroll 2
    for (int64_t at = 0; at < last; at += kVectorBytes) store(dst + at, vector);
    store(dst + last, vector);
  }
}

inline void fill(Address dst, int64_t count, int64_t width, Bits128 pattern, const Hints& hints) {
  // No element of a misaligned destination starts a cache line.
  const bool streaming = hints.stream && (dst & (width - 1)) == 0;
  const int64_t ahead = streaming ? 0 : hints.dst_ahead;
  const int64_t bytes = count * width;
  const Vector<> vector = repeated(pattern);
  int64_t at = head_of(dst, bytes) & -width;
  fill_few(dst, at, vector);
  for (; at + kLineBytes <= bytes; at += kLineBytes) {
    if (ahead != 0) prefetch(dst + at + ahead);
    for (int i = 0; i < kLineBytes; i += kVectorBytes) {
      streaming ? stream(pointer_at(dst + at + i), vector) : store(dst + at + i, vector);
    }
  }
  fill_few(dst + at, bytes - at, vector);
}

}  // namespace blit::cpu::BLIT_LEVEL
