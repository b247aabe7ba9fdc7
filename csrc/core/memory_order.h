// A Pair as one of its ends lies in memory.
#pragma once

#include "csrc/core/planner.h"

namespace blit {

enum class End : uint8_t { Dst, Src };
constexpr End other_end(End end) { return end == End::Dst ? End::Src : End::Dst; }

inline const Layout& layout_of(const Pair& pair, End end) {
  return end == End::Dst ? pair.dst : pair.src;
}

// The same work in the order of one side's memory, so that a chunk of it is compact there.
struct Ordered {
  Pair pair;
  Axes repeats;  // The destination's axes along which that side, a source, was broadcast.

  int64_t bytes(End end) const { return pair.count * layout_of(pair, end).element.width(); }
};

Ordered in_memory_order(const Pair& pair, End end);

// Whether it is one run of bytes on both sides.
bool is_flat(const Pair& pair);

}  // namespace blit
