#include "csrc/lists/start_copy.h"

#include "csrc/core/overlap.h"
#include "csrc/lists/list_router.h"

namespace blit {
namespace {

bool are_equal(const Entry& a, const Entry& b) {
  const Pair first = a.pair();
  const Pair second = b.pair();
  return a.count == b.count && a.conversion == b.conversion &&
         same_view(first.dst, second.dst, a.count) && same_view(first.src, second.src, a.count);
}

std::vector<Entry> without_repeats(std::span<const Entry> entries) {
  std::vector<Entry> distinct;
  std::map<Address, const Entry*> first_at;
  for (const Entry& entry : entries) {
    const auto [found, is_new] = first_at.try_emplace(entry.dst.begin, &entry);
    if (is_new || !are_equal(*found->second, entry)) distinct.push_back(entry);
  }
  return distinct;
}

}  // namespace

std::map<Background::Direction, std::vector<Entry>> by_direction(std::span<const Entry> entries) {
  std::vector<Entry> distinct;
  if (!are_independent(entries)) {
    entries = distinct = without_repeats(entries);
    if (!are_independent(entries))
      throw Refusal(
          "one entry writes memory that another uses, but they run in no order. Use foreach_copy_, "
          "which keeps their order");
  }
  std::map<Background::Direction, std::vector<Entry>> shares;
  for (const Entry& entry : entries)
    shares[{entry.dst_site.device, entry.src_site.device}].push_back(entry);
  return shares;
}

void issue_share(Executor& executor, Wave entries) {
  as_one_wave(executor, entries, /*non_blocking=*/true,
              [&](Wave wave) { run_wave(executor, {Action::Copy}, wave); });
}

}  // namespace blit
