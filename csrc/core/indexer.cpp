#include "csrc/core/indexer.h"

namespace blit {
namespace {

struct Term {
  int64_t size;
  int64_t stride;
  int64_t step;
  int64_t extent;
  int64_t phase;
};

// With an extent no larger than its size, so that it fits 32 bits.
Term term_of(const FormulaAxis& axis, Indexer::Step step) {
  Term term{axis.size, axis.dst_step, axis.*step, 1, 0};
  if (step == &FormulaAxis::position_step || term.step == 0) return term;
  const int64_t in_first_block = axis.extent - axis.phase;
  if (in_first_block >= axis.size) {
    term.step = 0;
  } else {
    term.extent = std::min(axis.extent, axis.size);
    term.phase = term.extent - in_first_block;
  }
  return term;
}

// Innermost first, from the first that matters.
InlineVector<Term, kMaxRank> terms_of(const Formula& formula, Indexer::Step step) {
  InlineVector<Term, kMaxRank> terms;
  for (const FormulaAxis& axis : formula.axes) {
    const Term term = term_of(axis, step);
    if (axis.size == 1 || (terms.empty() && term.step == 0)) continue;
    if (!terms.empty()) {
      Term& inner = terms.back();
      const bool whole_blocks = inner.phase == 0 && inner.size % inner.extent == 0;
      if (whole_blocks && term.extent == 1 && term.stride == inner.size * inner.stride &&
          term.step == inner.size / inner.extent * inner.step) {
        inner.size *= term.size;
        continue;
      }
    }
    terms.push_back(term);
  }
  return terms;
}

}  // namespace

Indexer::Indexer(const Formula& formula, Step step) {
  const InlineVector<Term, kMaxRank> terms = terms_of(formula, step);
  rank_ = terms.size();
  if (rank_ > kCapacity) throw std::logic_error("blit: a formula was not split into few axes");
  for (int i = 0; i < std::max(rank_, 1); ++i) {
    const Term term = i < rank_ ? terms[i] : Term{1, 1, 0, 1, 0};
    levels_[i] = {term.step, Divisor<uint32_t>(term.extent * term.stride),
                  static_cast<uint32_t>(term.phase * term.stride), Divisor<uint32_t>(term.stride)};
  }
  if (levels_[0].block.value() > 1) {
    inner_run_ = levels_[0].block.value();
  } else {
    linear_step_ = levels_[0].step;
    line_ = rank_ > 0 ? terms[0].size : 0;
    if (rank_ == 2 && period() == line_) cycle_ = line_;
  }
}

bool Indexer::keeps_together(int count, int alignment) const {
  uint32_t ends = inner_run_ | levels_[0].lead | line_;
  int64_t sums = 0;
  for (int i = 1; i < rank_; ++i) {
    ends |= levels_[i].stride.value();
    sums |= levels_[i].step;
  }
  return ends % count == 0 && sums % alignment == 0;
}

bool Indexer::can_index(const Formula& formula) {
  const auto fits = [&](Step step) { return terms_of(formula, step).size() <= kCapacity; };
  return formula.axes.size() <= kCapacity ||
         (fits(&FormulaAxis::scale_step) && fits(&FormulaAxis::shift_step) &&
          fits(&FormulaAxis::position_step));
}

int64_t Indexer::period() const {
  if (rank_ == 0) return 1;
  const Level& outer = levels_[rank_ - 1];
  return outer.step == 0 ? outer.stride.value() : 0;
}

}  // namespace blit
