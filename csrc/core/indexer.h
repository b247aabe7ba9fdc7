// From an element's offset in the destination to a sum over its coordinates: the offset of its
// scale or shift, or its position. Axes that do not matter cost nothing, so a row's scale takes one
// division, and a block's three.
#pragma once

#include "csrc/core/divisor.h"
#include "csrc/core/formula.h"

namespace blit {

class Indexer {
 public:
  static constexpr int kCapacity = 8;

  template <class Sum>
  struct Found {
    Sum sum;
    uint32_t run;  // So many adjoining elements from this one on have sums linear_step() apart.
  };

  using Step = int64_t FormulaAxis::*;
  Indexer(const Formula& formula, Step step);
  static bool can_index(const Formula& formula);

  BLIT_INLINE bool is_constant() const { return rank_ == 0; }
  BLIT_INLINE int64_t linear_step() const { return linear_step_; }
  // Sums repeat after so many elements, or 0 if they need not.
  int64_t period() const;
  // The period, if the sums of a whole one are linear_step() apart, as for interleaved channels.
  BLIT_INLINE uint32_t cycle() const { return cycle_; }
  BLIT_INLINE uint32_t place_in_cycle(uint32_t offset) const {
    return levels_[1].stride.split(offset);
  }
  bool is_identity() const { return rank_ == 1 && linear_step_ == 1; }
  // Whether no run ends but at a multiple of `count`, and there the sum is one of `alignment`.
  bool keeps_together(int count, int alignment) const;

  // Several offsets at once share the loads of the levels. They are used up. One that is in a gap
  // gets any sum, and a run that ends with the gap or sooner.
  template <class Sum, int Count>
  BLIT_INLINE void find(uint32_t (&offsets)[Count], Found<Sum> (&found)[Count]) const {
    BLIT_UNROLL
    for (Found<Sum>& each : found) each = {0, kEndless};
    // The two levels that nearly all formulas stop at are left out of the loop.
    if (rank_ > 1) {
      BLIT_NO_UNROLL
      for (int i = rank_ - 1; i > 1; --i) levels_[i].descend(offsets, found);
      levels_[1].descend(offsets, found);
    }
    const Level& inner = levels_[0];
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      uint32_t block = offsets[k] + inner.lead;
      found[k].run = least(found[k].run, inner_run_ - inner.block.split(block));
      found[k].sum += block * static_cast<Sum>(inner.step);
    }
  }

  template <class Sum = int64_t>
  BLIT_INLINE Found<Sum> find(uint32_t offset) const {
    uint32_t offsets[] = {offset};
    Found<Sum> found[1];
    find(offsets, found);
    return found[0];
  }

  // Whether a move by `step` keeps an offset's place in the innermost level, as down a column does.
  BLIT_INLINE bool moves_across(uint32_t step) const {
    return rank_ > 1 && levels_[1].stride.split(step) == 0;
  }

  // Such moves keep the sum for so many elements.
  BLIT_INLINE uint32_t run_across(uint32_t offset) const {
    uint32_t offsets[] = {offset};
    Found<uint32_t> found[] = {{0, kEndless}};
    BLIT_NO_UNROLL
    for (int i = rank_ - 1; i > 1; --i) levels_[i].descend(offsets, found);
    const Level& second = levels_[1];
    uint32_t blocks = offsets[0] + second.lead;
    return second.step == 0
               ? found[0].run
               : least(found[0].run, second.block.value() - second.block.split(blocks));
  }

 private:
  static constexpr uint32_t kEndless = 1U << 31;

  // An axis, in elements of the destination.
  struct Level {
    int64_t step;
    Divisor<uint32_t> block;
    uint32_t lead;  // How far into its block the axis starts.
    Divisor<uint32_t> stride;

    template <class Sum, int Count>
    BLIT_INLINE void descend(uint32_t (&offsets)[Count], Found<Sum> (&found)[Count]) const {
      BLIT_UNROLL
      for (int k = 0; k < Count; ++k) {
        uint32_t blocks = offsets[k] + lead;
        block.split(blocks);
        found[k].sum += blocks * static_cast<Sum>(step);
        uint32_t index = offsets[k];
        offsets[k] = stride.split(index);
        found[k].run = least(found[k].run, stride.value() - offsets[k]);
      }
    }
  };

  static BLIT_INLINE uint32_t least(uint32_t a, uint32_t b) { return a < b ? a : b; }

  int rank_;
  uint32_t inner_run_ = kEndless;  // A block, unless the sums go on in a line from one to the next.
  uint32_t line_ = 0;              // How long that line is.
  uint32_t cycle_ = 0;
  int64_t linear_step_ = 0;
  Level levels_[kCapacity];  // Innermost first.
};

}  // namespace blit
