// The arithmetic of a scaled cast: dst = round(src * scale + shift).
//
// The walks know only two addresses for an element. All else that the formula needs, which is its
// scale, its shift and its row-major position, is found from its address in the destination.
#pragma once

#include <cmath>

#include "csrc/core/layout.h"
#include "csrc/core/rounding.h"

namespace blit {

// A scale or a shift: one value, or elements in the memory of the device that computes.
struct Factor {
  float value;
  Address address = 0;
  DType dtype = DType::Float;
};

// What makes rounding stochastic.
struct Draws {
  bool wanted = false;
  uint32_t entry = 0;  // Of a list.
  uint64_t seed = 0;
  Address seed_address = 0;  // Unless zero, the seed is read there.
};

// All of a formula that is the same for every layout.
struct Terms {
  // These two change no value, and not even the sign of a zero.
  Factor scale{1.0F};
  Factor shift{-0.0F};
  bool divide = false;
  CodeCeiling ceiling{};  // Of the quotients of quantize_.
  Draws draws;

  bool has_shift() const {
    return shift.address != 0 || shift.value != 0 || !std::signbit(shift.value);
  }
};

struct FormulaAxis {
  int64_t size;
  int64_t dst_step;  // In elements.
  int64_t position_step;
  int64_t extent = 1;      // Of a block.
  int64_t phase = 0;       // How far into its block the first element is.
  int64_t scale_step = 0;  // In bytes, from block to block.
  int64_t shift_step = 0;

  // From its first factor to its last.
  int64_t reach(int64_t FormulaAxis::*step) const {
    return (phase + size - 1) / extent * this->*step;
  }
};

struct Formula {
  Terms terms;
  int64_t position = 0;  // Of the first element.
  // By dst_step, each of which passes all that the axes inside it span. They span 2^30 at most.
  InlineVector<FormulaAxis, kMaxRank> axes;

  // Of the scales or the shifts. It fits 32 bits.
  int64_t reach(int64_t FormulaAxis::*step) const {
    int64_t bytes = 0;
    for (const FormulaAxis& axis : axes) bytes += axis.reach(step);
    return bytes;
  }

  // For the same elements in the same order, with no gaps.
  Formula packed() const {
    Formula result = *this;
    int64_t step = 1;
    for (FormulaAxis& axis : result.axes) {
      axis.dst_step = step;
      step *= axis.size;
    }
    return result;
  }
};

}  // namespace blit
