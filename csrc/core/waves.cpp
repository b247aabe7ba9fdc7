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

using Cluster = std::span<const Access>;
using LayoutOf = std::function<Layout(int32_t)>;

bool visit_meeting_spans(Cluster cluster, const SuspectVisitor& visit) {
  for (auto a = cluster.begin(); a != cluster.end(); ++a) {
    for (auto b = a + 1; b != cluster.end() && b->span.begin < a->span.end; ++b) {
      if (!visit(a->owner, b->owner)) return false;
    }
  }
  return true;
}

// Layouts that share a byte also do modulo the pitch that they have in common. There each has an
// axis less, and the question is asked again.
bool visit_folded(Cluster cluster, const LayoutOf& layout_of, const SuspectVisitor& visit) {
  int64_t pitch = 0;
  for (const Access& access : cluster) {
    const Layout layout = layout_of(access.owner);
    int64_t largest = 0;
    for (const Axis& axis : layout.axes) largest = std::max(largest, axis.stride);
    if (!layout.is_contiguous()) pitch = std::gcd(pitch, largest);
  }
  if (pitch == 0) return visit_meeting_spans(cluster, visit);

  // Each member has two images: the second serves one that reaches round the pitch's end.
  const auto image = [&](int32_t index) {
    const Layout layout = layout_of(cluster[index / 2].owner);
    Layout folded{layout.data % pitch + (index % 2 == 0 ? pitch : 0), layout.element, {}};
    for (const Axis& axis : layout.axes) {
      if (axis.stride % pitch != 0) folded.add_outer_axis(axis.size, axis.stride);
    }
    return folded.span().bytes() < pitch ? folded : Layout::contiguous(pitch, {}, pitch);
  };
  std::vector<Access> images;
  for (int32_t index = 0; index < 2 * std::ssize(cluster); index += 2) {
    const Span span = image(index).span();
    images.push_back({span, index, true});
    if (span.end > 2 * pitch) images.push_back({image(index + 1).span(), index + 1, true});
  }
  return for_each_suspect_pair(std::move(images), image, [&](int32_t a, int32_t b) {
    const Access& one = cluster[a / 2];
    const Access& other = cluster[b / 2];
    return &one == &other || !one.span.intersects(other.span) || visit(one.owner, other.owner);
  });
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

bool for_each_suspect_pair(std::vector<Access> accesses, const LayoutOf& layout_of,
                           const SuspectVisitor& visit) {
  sort_by_address(accesses);
  for (auto first = accesses.begin(), last = first; first != accesses.end(); first = last) {
    Address end = first->span.end;
    for (++last; last != accesses.end() && last->span.begin < end; ++last)
      end = std::max(end, last->span.end);
    if (last - first > 1 && !visit_folded({first, last}, layout_of, visit)) return false;
  }
  return true;
}

}  // namespace blit
