#include "csrc/core/waves.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace blit {
namespace {

// Allocators hand out long ascending runs, on which a merge sort is the quick one.
void sort_by_address(std::vector<Access>& accesses) {
  std::stable_sort(accesses.begin(), accesses.end(),
                   [](const Access& a, const Access& b) { return a.span.begin < b.span.begin; });
}

// The cluster's spans modulo the pitch that its members have in common.
std::vector<Access> folded(std::span<const Access> cluster,
                           const std::function<Layout(int32_t)>& layout_of) {
  int64_t pitch = 0;
  for (const Access& access : cluster) {
    const Layout layout = layout_of(access.owner);
    int64_t largest = 0;
    for (const Axis& axis : layout.axes) largest = std::max(largest, axis.stride);
    if (!layout.is_contiguous()) pitch = std::gcd(pitch, largest);
  }
  if (pitch == 0) return {cluster.begin(), cluster.end()};

  std::vector<Access> result;
  for (const Access& access : cluster) {
    const Layout layout = layout_of(access.owner);
    int64_t reach = layout.element.width();
    for (const Axis& axis : layout.axes) {
      if (axis.stride % pitch != 0) reach += (axis.size - 1) * axis.stride;
    }
    const int64_t begin = layout.data % pitch;
    const int64_t end = begin + std::min(reach, pitch);
    result.push_back({{begin, end}, access.owner, access.written});
    if (end > pitch) result.push_back({{0, end - pitch}, access.owner, access.written});
  }
  sort_by_address(result);
  return result;
}

}  // namespace

bool may_conflict(const std::vector<Access>& accesses) {
  // Tensors that were allocated one after another are sorted as one span.
  constexpr int64_t kAllocatorPadding = 512;
  std::vector<Access> runs;
  for (const Access& access : accesses) {
    const int64_t gap = runs.empty() ? -1 : access.span.begin - runs.back().span.end;
    if (gap >= 0 && gap < kAllocatorPadding && access.written == runs.back().written) {
      runs.back().span.end = access.span.end;
    } else {
      runs.push_back(access);
    }
  }
  sort_by_address(runs);
  Address any_end = 0;
  Address written_end = 0;
  for (const Access& access : runs) {
    if (access.span.begin < (access.written ? any_end : written_end)) return true;
    any_end = std::max(any_end, access.span.end);
    if (access.written) written_end = std::max(written_end, access.span.end);
  }
  return false;
}

bool SpanSet::intersects(Span span) const {
  const auto after = ends_.lower_bound(span.end);
  return span.bytes() > 0 && after != ends_.begin() && std::prev(after)->second > span.begin;
}

void SpanSet::add(Span span) {
  if (span.bytes() == 0) return;
  while (intersects(span)) {
    const auto met = std::prev(ends_.lower_bound(span.end));
    span = {std::min(span.begin, met->first), std::max(span.end, met->second)};
    ends_.erase(met);
  }
  ends_.emplace(span.begin, span.end);
}

void for_each_suspect_pair(std::vector<Access> accesses,
                           const std::function<Layout(int32_t)>& layout_of,
                           const std::function<void(int32_t, int32_t)>& visit) {
  sort_by_address(accesses);
  for (auto first = accesses.begin(), last = first; first != accesses.end(); first = last) {
    Address end = first->span.end;
    for (++last; last != accesses.end() && last->span.begin < end; ++last)
      end = std::max(end, last->span.end);
    if (last - first == 1) continue;
    const std::vector<Access> cluster = folded({first, last}, layout_of);
    for (auto a = cluster.begin(); a != cluster.end(); ++a) {
      for (auto b = a + 1; b != cluster.end() && b->span.begin < a->span.end; ++b) {
        if (a->owner != b->owner) visit(a->owner, b->owner);
      }
    }
  }
}

}  // namespace blit
