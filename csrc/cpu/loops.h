// The innermost loops. loops/ compiles them once for each level of the instruction set, and
// everything else in this folder is compiled once and reaches them through this table.
#pragma once

#include "csrc/core/bits.h"
#include "csrc/core/dtype.h"
#include "csrc/core/philox.h"
#include "csrc/core/plan.h"
#include "csrc/core/rounding.h"

namespace blit::cpu {

constexpr int64_t kLineBytes = 64;
constexpr int64_t kBundle = 64;  // Elements. A bundle of any dtype is whole cache lines.
constexpr int kDTypeCount = static_cast<int>(DType::ComplexDouble) + 1;
constexpr int kMaxChannels = 4;

// These structs go by reference. By value, GCC stores the fields and loads them again two at a
// time, and such a load waits until every earlier store has reached the memory.
struct Hints {
  bool stream = false;  // Write whole lines past the caches.
  // Unless zero, how far beyond the address at work to prefetch, in the source and in a destination
  // that is not streamed.
  int64_t ahead = 0;
  int64_t dst_ahead = 0;
  bool in_quarters = false;  // A streamed copy reads four parts of its run at once.
  bool avoids_memcpy = false;
};

// Equally spaced pieces of contiguous memory.
struct Cells {
  int64_t count;
  int64_t bytes;
  int64_t dst_stride;
  int64_t src_stride;
};

// The rows of a matrix, which need not be equally spaced.
struct Rows {
  Address base;
  const int64_t* offsets;
  int64_t count;
};

// To stream, `dst` must start a cache line.
using CastLoop = void (*)(char* dst, const char* src, int64_t bundles, const Hints& hints);
// Column i of `src` becomes the row at `dst + i * pitch`.
using TransposeLoop = void (*)(Address dst, int64_t pitch, const Rows& src, int64_t columns);
// Between interleaved channels and planes that are `pitch` apart. Needs a bundle of pixels or more.
using ChannelLoop = void (*)(char* dst, const char* src, int64_t pitch, int64_t pixels,
                             int64_t ahead);
// Fills each cell with the one element that it has in the source. Only cells of whole cache lines
// are streamed.
using SpreadLoop = void (*)(Address dst, Address src, const Cells& cells, bool stream);
// Copies the elements along `line`, at each step of `lines`.
using LinesLoop = void (*)(Address dst, Address src, const JointAxis& line, const JointAxis& lines);
using AddLoop = void (*)(Address dst, int64_t bytes, Bits128 pattern, int64_t ahead);
// Terms of a sequence, for the positions `first + i * stride`.
using SequenceLoop = void (*)(Address dst, int64_t bundles, uint64_t start, uint64_t step,
                              int64_t first, int64_t stride);

// Addresses may have any alignment. A `pattern` is an element repeated to fill 16 bytes. The
// arrays have null where there is no loop.
struct Loops {
  void (*copy)(Address dst, Address src, int64_t bytes, const Hints& hints);
  void (*copy_cells)(Address dst, Address src, const Cells& cells);
  // For cells of whole cache lines in the destination.
  void (*stream_cells)(Address dst, Address src, const Cells& cells, int64_t ahead);
  // Packs a cell of `bytes` from each of `src`'s rows.
  void (*gather_cells)(Address dst, const Rows& src, int64_t bytes);
  void (*swap)(Address a, Address b, int64_t bytes, const Hints& hints);
  void (*fill)(Address dst, int64_t count, int64_t width, Bits128 pattern, const Hints& hints);
  void (*fence)();  // Orders this thread's streaming stores before its later ones.
  void (*look_up)(char* dst, const char* src, int64_t bundles, const uint8_t* table,
                  const Hints& hints);
  // `from` may be `values`.
  void (*scale_and_shift)(float* values, const float* from, const float* scales,
                          const float* shifts, int64_t count, bool divide);
  // Leaves values that a cast takes to the right result. `draws` may be null.
  void (*round_values)(float* values, const uint16_t* draws, int64_t count,
                       const Rounding& rounding);
  void (*draw_groups)(PhiloxWords* draws, const uint64_t* groups, int64_t count, uint32_t entry,
                      uint64_t seed);
  // Raises each of `largest` to the bits of its run's largest magnitude.
  void (*largest_of_runs)(int32_t* largest, const float* values, int64_t runs, int64_t length);
  CastLoop cast[kDTypeCount][kDTypeCount];             // By destination, then source.
  TransposeLoop transpose[kMaxWidth + 1];              // By width.
  LinesLoop copy_lines[kMaxWidth + 1];                 // By width.
  SpreadLoop spread[kMaxWidth + 1];                    // By width.
  ChannelLoop split[kMaxWidth + 1][kMaxChannels + 1];  // By width, then channels.
  ChannelLoop merge[kMaxWidth + 1][kMaxChannels + 1];
  AddLoop add[kDTypeCount];
  SequenceLoop sequence[kDTypeCount];
};

constexpr int index_of(DType dtype) { return static_cast<int>(dtype); }

// Into the second-level cache, which can have more misses in flight than the first. It never
// faults, so the address may lie outside the tensor.
BLIT_INLINE void prefetch(Address address) { __builtin_prefetch(pointer_at(address), 0, 2); }

// Every line of `count` runs that are `stride` apart.
BLIT_INLINE void prefetch_runs(Address start, int64_t bytes, int64_t count, int64_t stride) {
  for (; count > 0; --count, start += stride) {
    for (Address at = start & -kLineBytes; at < start + bytes; at += kLineBytes) prefetch(at);
  }
}

extern const Loops kPortableLoops;
#ifdef __x86_64__
extern const Loops kAvx2Loops;
extern const Loops kAvx512Loops;
#endif

}  // namespace blit::cpu
