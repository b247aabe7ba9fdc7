// Many small pieces of work for one kernel.
#pragma once

#include <span>
#include <vector>

#include "csrc/core/formula.h"
#include "csrc/core/plan.h"

namespace blit {

// Contiguous on both sides. It needs no Plan, which keeps a list entry's cost to nanoseconds.
struct DenseRun {
  Address dst;
  Address src;
  int64_t count;
};

// What remains of a small Plan whose strides fit in 32 bits.
struct SmallBox {
  static constexpr int kMaxAxes = 4;
  Address dst;
  Address src;
  int32_t count;
  int32_t rank;
  int32_t sizes[kMaxAxes];
  int32_t dst_strides[kMaxAxes];
  int32_t src_strides[kMaxAxes];
};

// Independent, aligned work with one action and one pair of elements, which `kind` gives.
struct Batch {
  Plan kind;
  std::vector<DenseRun> runs;
  std::vector<SmallBox> boxes;
};

// A Plan that only moves bits, cut down for a table. Unlike any other work, it may run backwards
// through its source: those strides are negative. On a GPU its offsets must fit in 32 bits.
struct Part {
  static constexpr int kMaxAxes = 5;
  Address dst;
  Address src;
  int64_t count;
  int width;
  bool by_rows;  // Whether a GPU should take vectors along the first axis.
  InlineVector<JointAxis, kMaxAxes> axes;

  Part(const Plan& plan, bool by_rows)
      : dst(plan.dst), src(plan.src), count(plan.count), width(plan.dst_width()), by_rows(by_rows) {
    for (const JointAxis& axis : plan.axes) axes.push_back(axis);
  }

  Address src_end() const {
    Address end = src + width;
    for (const JointAxis& axis : axes)
      end += (axis.size - 1) * std::max<int64_t>(axis.src_stride, 0);
    return end;
  }

  Plan plan() const {
    Plan plan;
    plan.dst = dst;
    plan.src = src;
    plan.count = count;
    plan.conversion = {{raw_dtype(width)}, {raw_dtype(width)}};
    for (const JointAxis& axis : axes) plan.axes.push_back(axis);
    return plan;
  }
};

// An entry of foreach_convert_ that is contiguous and aligned, with its place in the list.
struct NumberedRun : DenseRun {
  uint32_t number;
};

struct FormulaBatch {
  Conversion conversion;
  Terms terms;  // A single scale.
  std::vector<NumberedRun> runs;
};

// One side of an IndexedCopy.
struct BlockIndex {
  Address indices;  // Packed int64s. An entry outside [0, blocks) is skipped.
  int64_t blocks;
  int64_t stride;
  bool packed;  // A temporary, which has entry i at block i. Its index is checked all the same.
};

struct LayerOrigin {
  Address dst;
  Address src;
};

// For each layer and each of `entries`, the Plan `block`, moved by the layer's origin and by the
// indexed blocks' strides.
struct IndexedCopy {
  Plan block;
  BlockIndex dst;
  BlockIndex src;
  int64_t entries;
  std::span<const LayerOrigin> layers;
};

}  // namespace blit
