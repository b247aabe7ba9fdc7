#include "ops/arguments/swap_list.h"

#include <map>

#include "csrc/core/overlap.h"
#include "ops/arguments/layouts.h"

namespace blit::ops {
namespace {

class SwapOperands {
 public:
  SwapOperands(Op op, const ListArgument& a, const ListArgument& b) : op_(op), a_(a), b_(b) {}

  std::vector<bool> find_repeats(std::vector<Access> accesses) const {
    std::vector<bool> repeats(a_.size());
    if (!may_conflict(accesses)) return repeats;
    std::multimap<std::pair<Address, Address>, int32_t> seen;
    for (int32_t pair = 0; pair < a_.size(); ++pair) {
      if (!has_work(a_[pair])) continue;
      const std::pair<Address, Address> starts =
          std::minmax({layout(2 * pair).data, layout(2 * pair + 1).data});
      const auto [first, last] = seen.equal_range(starts);
      repeats[pair] = std::any_of(
          first, last, [&](const auto& earlier) { return same_pair(pair, earlier.second); });
      if (!repeats[pair]) seen.emplace(starts, pair);
    }
    std::erase_if(accesses, [&](const Access& access) { return repeats[access.owner / 2]; });
    for_each_suspect_pair(
        std::move(accesses), [&](int32_t operand) { return layout(operand); },
        [&](int32_t one, int32_t other) {
          check_apart(std::min(one, other), std::max(one, other));
          return true;
        });
    return repeats;
  }

 private:
  Argument argument(int32_t operand) const { return (operand % 2 == 0 ? a_ : b_)[operand / 2]; }
  Layout layout(int32_t operand) const { return layout_to_read(op_, argument(operand)); }

  bool same_pair(int32_t pair, int32_t other) const {
    const int64_t count = a_[pair]->numel();
    const auto same = [&](int side, int other_side) {
      return same_view(layout(2 * pair + side), layout(2 * other + other_side), count);
    };
    return count == a_[other]->numel() &&
           ((same(0, 0) && same(1, 1)) || (same(0, 1) && same(1, 0)));
  }

  void check_apart(int32_t one, int32_t other) const {
    if (one / 2 == other / 2) return;  // check_swappable() has seen these two.
    const Overlap found = overlap(layout(one), layout(other));
    BLIT_CHECK(op_, found == Overlap::No, argument(one), " and ", argument(other),
               found == Overlap::Yes ? " overlap" : " are too entangled to rule out an overlap",
               ", and their pairs are not the same. Swap them in separate calls");
  }

  Op op_;
  const ListArgument& a_;
  const ListArgument& b_;
};

}  // namespace

std::vector<bool> find_repeated_pairs(Op op, const ListArgument& a, const ListArgument& b,
                                      std::vector<Access> accesses) {
  return SwapOperands(op, a, b).find_repeats(std::move(accesses));
}

}  // namespace blit::ops
