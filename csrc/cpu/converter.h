// Casts a contiguous run between any two element types, in a few steps through a small buffer.
#pragma once

#include "csrc/core/inline_vector.h"
#include "csrc/core/plan.h"
#include "csrc/core/sign_flip.h"
#include "csrc/cpu/loops.h"

namespace blit::cpu {

class Converter {
 public:
  Converter(const Loops& loops, Element to, Element from);

  // Between 1-byte types, replaces several steps by a table. That takes as long as 256 elements.
  void tabulate();

  bool keeps_bits() const { return steps_.empty() && !flips_.active(); }
  bool is_one_step() const { return steps_.size() == 1 && !flips_.active(); }

  void operator()(Address dst, Address src, int64_t count, const Hints& hints = {}) const {
    if (keeps_bits()) return loops_.copy(dst, src, count * to_width_, hints);
    convert(dst, src, count, hints);
  }

  // A row of `length` elements at each step of `along`. Needs one step, and a bundle or more.
  void convert_rows(Address dst, Address src, const JointAxis& along, int64_t length) const;

 private:
  struct Step {
    CastLoop loop;
    int parts;  // Of an element: a loop sees a complex number as two real ones.
  };

  void add_steps(DType to, DType from);
  void add_real_steps(DType to, DType from, int parts);
  void add_step(DType to, DType from);

  void convert(Address dst, Address src, int64_t count, const Hints& wishes) const;
  void convert_few(Address dst, Address src, int64_t count, const Hints& hints) const;
  // Reads one whole bundle, and writes its elements from `begin` to `end`.
  void convert_part(Address dst, Address src, int64_t begin, int64_t end, const Hints& hints) const;
  void convert_bundles(Address dst, Address src, int64_t bundles, const Hints& hints) const;

  const Loops& loops_;
  int64_t to_width_;
  int64_t from_width_;
  CastFlips flips_;
  InlineVector<Step, 3> steps_;
  bool tabulated_ = false;
  uint8_t table_[256];
};

}  // namespace blit::cpu
