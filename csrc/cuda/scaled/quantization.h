#pragma once

#include "csrc/core/inline_vector.h"
#include "csrc/core/rounding.h"

namespace blit {

// A quantize_ whose blocks a GPU can hold in its registers. Each block is some rows of whole
// vectors, or a piece of one column.
struct BlockQuantization {
  static constexpr int kMaxAxes = 5;
  static constexpr int kMaxVectors = 4096;  // Of 16 bytes, in one block.
  static constexpr int kMaxColumnExtent = 256;
  static constexpr int kTwinRows = 16;  // The codes of a twin's vector.

  struct Axis {
    int64_t size;
    int64_t extent;
    int64_t src_stride;
    int64_t dst_stride;
    int64_t scale_stride;  // From block to block.
    int64_t twin_stride;
  };

  Address src;
  Address dst;
  Address scales;
  Address twin;  // Unless zero, it is contiguous along the second axis.
  DType from;    // A float of 16 or 32 bits.
  DType to;
  ScaleRule rule;
  CodeCeiling ceiling;
  bool in_pairs;  // Whether rows are whole pairs of vectors, whose codes are aligned too.
  // Two or more. The first is contiguous in src and dst, and only the first two have extents
  // above 1.
  InlineVector<Axis, kMaxAxes> axes;

  bool is_across_rows() const { return axes[0].extent == 1; }
};

}  // namespace blit
