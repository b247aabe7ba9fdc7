#include "csrc/core/overlap.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace blit {
namespace {

// Two spans together can pass the end of int64.
using Wide = __int128;

// Decides whether sum(stride[i] * x[i]) can equal a target, with each x[i] in [0, most[i]].
class BoundedSum {
 public:
  void add(int64_t stride, Wide most) {
    if (stride != 0 && most != 0) terms_.push_back({stride, most});
  }

  Overlap reaches(Wide target, int64_t& budget) {
    budget -= std::ssize(terms_) * std::ssize(terms_);
    if (budget < 0) return Overlap::Unknown;
    prepare();
    return search(static_cast<int>(terms_.size()) - 1, target, budget);
  }

 private:
  struct Term {
    int64_t stride;
    Wide most;
    Wide reach = 0;  // The largest sum of this term and the smaller ones.
  };

  // Every sum of the terms up to some level lies within `slack` above a multiple of `modulus`.
  struct Residue {
    int64_t modulus;
    Wide slack;
  };

  void prepare() {
    std::sort(terms_.begin(), terms_.end(),
              [](const Term& a, const Term& b) { return a.stride < b.stride; });
    std::vector<Term> merged;
    for (const Term& term : terms_) {
      // A term whose steps a smaller one fills without gaps only lengthens that one.
      const auto filler = std::find_if(merged.begin(), merged.end(), [&](const Term& small) {
        return term.stride % small.stride == 0 && term.stride / small.stride <= small.most + 1;
      });
      if (filler == merged.end()) {
        merged.push_back(term);
      } else {
        filler->most += term.most * (term.stride / filler->stride);
      }
    }
    terms_ = std::move(merged);

    Wide reach = 0;
    for (Term& term : terms_) term.reach = reach += term.stride * term.most;

    residues_.assign(terms_.size(), {});
    for (int level = 0; level < static_cast<int>(terms_.size()); ++level) {
      int64_t modulus = 0;
      for (int first = level; first >= 0 && modulus != 1; --first) {
        modulus = std::gcd(modulus, terms_[first].stride);
        const Wide slack = reach_below(first);
        if (slack < modulus - 1) residues_[level].push_back({modulus, slack});
      }
    }
  }

  Wide reach_below(int level) const { return level > 0 ? terms_[level - 1].reach : 0; }

  Overlap search(int level, Wide target, int64_t& budget) const {
    if (target < 0 || target > reach_below(level + 1)) return Overlap::No;
    if (target == 0) return Overlap::Yes;
    for (const Residue& residue : residues_[level]) {
      --budget;
      if (target % residue.modulus > residue.slack) return Overlap::No;
    }
    const Term& term = terms_[level];
    for (Wide x = std::min(term.most, target / term.stride); x >= 0; --x) {
      const Wide rest = target - x * term.stride;
      if (rest > reach_below(level)) break;
      if (--budget < 0) return Overlap::Unknown;
      const Overlap found = search(level - 1, rest, budget);
      if (found != Overlap::No) return found;
    }
    return Overlap::No;
  }

  std::vector<Term> terms_;
  std::vector<std::vector<Residue>> residues_;
};

Overlap overlap_within(const Layout& a, const Layout& b, int64_t& budget) {
  if (!a.span().intersects(b.span())) return Overlap::No;
  // Counting a's bytes up from its first and b's down from its last makes every term positive.
  BoundedSum sum;
  for (const Layout* layout : {&a, &b}) {
    for (const Axis& axis : layout->axes) sum.add(axis.stride, axis.size - 1);
    sum.add(1, layout->element.width() - 1);
  }
  return sum.reaches(Wide{b.span().end} - 1 - a.data, budget);
}

}  // namespace

Overlap overlap(const Layout& a, const Layout& b, int64_t work_limit) {
  return overlap_within(a, b, work_limit);
}

Overlap prefix_overlap(const Layout& a, const Layout& b, int64_t count) {
  if (!a.span().intersects(b.span())) return Overlap::No;
  int64_t budget = kOverlapWorkLimit;
  Overlap result = Overlap::No;
  for_each_part(a, 0, count, [&](const Layout& a_part, int64_t) {
    for_each_part(b, 0, count, [&](const Layout& b_part, int64_t) {
      if (result == Overlap::No) result = overlap_within(a_part, b_part, budget);
    });
  });
  return result;
}

Overlap self_overlap(const Layout& layout, int64_t work_limit) {
  Axes axes = layout.axes;
  std::sort(axes.begin(), axes.end(),
            [](const Axis& a, const Axis& b) { return a.stride < b.stride; });
  const int width = layout.element.width();
  Wide inner_reach = width - 1;
  for (int outer = 0; outer < axes.size(); ++outer) {
    // Can one step or more along this axis be undone by steps, either way, along the smaller ones?
    if (axes[outer].stride <= inner_reach) {
      BoundedSum sum;
      sum.add(axes[outer].stride, axes[outer].size - 2);
      for (int i = 0; i < outer; ++i) sum.add(axes[i].stride, Wide{2} * (axes[i].size - 1));
      sum.add(1, Wide{2} * (width - 1));
      const Overlap found = sum.reaches(inner_reach - axes[outer].stride, work_limit);
      if (found != Overlap::No) return found;
    }
    inner_reach += Wide{axes[outer].size - 1} * axes[outer].stride;
  }
  return Overlap::No;
}

bool same_view(const Layout& a, const Layout& b, int64_t count) {
  if (a.data != b.data || !(a.element == b.element)) return false;
  // Merged axes describe a sequence of addresses in one way only.
  return std::ranges::equal(trimmed(a, count).axes, trimmed(b, count).axes);
}

}  // namespace blit
