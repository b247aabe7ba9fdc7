// A tensor inside a border of one value.
#pragma once

#include "csrc/core/bits.h"
#include "csrc/core/layout.h"

namespace blit {

struct Padding {
  static constexpr int kMaxAxes = 6;
  static constexpr int64_t kMaxCount = (int64_t{1} << 31) - (1 << 20);  // For 32-bit indices.

  struct Axis {
    int64_t size;    // In the destination,
    int64_t before;  // where so many steps come before
    int64_t kept;    // those of the source.
    int64_t src_stride;
  };

  Address dst;  // Dense, and aligned to 16 bytes.
  Address src;
  int width;
  Bits128 value;                      // In its lowest bytes.
  InlineVector<Axis, kMaxAxes> axes;  // The innermost first. The source is contiguous along that.

  int64_t count() const {
    int64_t count = 1;
    for (const Axis& axis : axes) count *= axis.size;
    return count;
  }

  // False if there is no room for it.
  bool add_outer_axis(const Axis& outer) {
    if (outer.size == 1) return true;
    if (!axes.empty() && axes.back().kept == axes.back().size &&
        (outer.kept == 1 || outer.src_stride == axes.back().size * axes.back().src_stride)) {
      const auto [inner, _, kept, stride] = axes.back();
      axes.back() = {inner * outer.size, inner * outer.before, kept * outer.kept, stride};
      return true;
    }
    if (axes.size() == kMaxAxes) return false;
    axes.push_back(outer);
    return true;
  }
};

}  // namespace blit
