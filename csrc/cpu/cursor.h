#pragma once

#include "csrc/core/plan.h"

namespace blit::cpu {

// Steps through axes like an odometer. After the last position it starts again.
class Cursor {
 public:
  Cursor(const JointAxes& axes, Address dst, Address src, int64_t index)
      : axes_(axes), dst_(dst), src_(src) {
    for (int i = 0; i < axes.size(); ++i) {
      steps_[i] = 0;
      if (index == 0) continue;
      move(i, index % axes[i].size);
      index /= axes[i].size;
    }
  }

  Address dst() const { return dst_; }
  Address src() const { return src_; }
  int64_t step(int axis) const { return steps_[axis]; }

  // `steps` along the first axis, no further than its end.
  void advance(int64_t steps) {
    for (int i = 0; i < axes_.size(); ++i) {
      if (steps_[i] + steps < axes_[i].size) return move(i, steps);
      move(i, -steps_[i]);
      steps = 1;
    }
  }

 private:
  void move(int axis, int64_t steps) {
    steps_[axis] += steps;
    dst_ += steps * axes_[axis].dst_stride;
    src_ += steps * axes_[axis].src_stride;
  }

  const JointAxes& axes_;
  Address dst_;
  Address src_;
  int64_t steps_[kMaxRank];
};

// An axis of the pieces that `axis` is cut into.
inline JointAxis pieces_of(const JointAxis& axis, int64_t length) {
  return {ceil_div(axis.size, length), axis.dst_stride * length, axis.src_stride * length};
}

}  // namespace blit::cpu
