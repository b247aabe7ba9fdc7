// A tensor with its site, and its copy in scratch. Unlike a Layout's, its axes are not merged, so
// all the tensors of a scaled cast can have the same ones, innermost first.
#pragma once

#include "csrc/exec/executor.h"

namespace blit {

struct Side {
  Address data = 0;
  Element element;
  Site site;
  Axes axes;               // A scale's sizes count blocks.
  bool has_pairs = false;  // Whether its elements are bytes with two 4-bit values along axis 0.

  Layout layout() const;
  Axes value_axes() const;  // Their sizes count values, and not pairs.
  bool is_aligned() const { return data % element.width() == 0; }
  bool is_single() const;
  bool may_overlap(const Side& other) const;
  // Narrows it to `size` values along an axis, from `start`.
  void narrow(int axis, int64_t start, int64_t size);
};

// Scratch of that shape, dense but for what is broadcast.
Side scratch_like(Executor& executor, const Side& side, int device, Element element);

// A copy in scratch, made in stream order. Pageable memory is read before this returns, with no
// wait.
Side set_aside(Executor& executor, const Side& side, int device, Element element);

}  // namespace blit
