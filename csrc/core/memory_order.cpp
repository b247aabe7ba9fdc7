#include "csrc/core/memory_order.h"

namespace blit {

Ordered in_memory_order(const Pair& pair, End end) {
  const auto side = end == End::Dst ? &JointAxis::dst_stride : &JointAxis::src_stride;
  std::optional<JointAxes> axes = common_axes(pair);
  // Only whole boxes can be reordered: a prefix is one in row-major order alone.
  if (!axes || count_of(*axes) != pair.count) return {pair, {}};
  sort_and_merge(*axes, side);
  Ordered ordered;
  ordered.pair = {{pair.dst.data, pair.dst.element, {}},
                  {pair.src.data, pair.src.element, {}},
                  1,
                  pair.formula,
                  pair.formula_offset};
  for (const JointAxis& axis : *axes) {
    if (axis.*side == 0) {
      ordered.repeats.push_back({axis.size, axis.dst_stride});
    } else {
      ordered.pair.dst.add_outer_axis(axis.size, axis.dst_stride);
      ordered.pair.src.add_outer_axis(axis.size, axis.src_stride);
      ordered.pair.count *= axis.size;
    }
  }
  return ordered;
}

bool is_flat(const Pair& pair) {
  return pair.conversion().moves_bits() && trimmed(pair.dst, pair.count).is_contiguous() &&
         trimmed(pair.src, pair.count).is_contiguous();
}

}  // namespace blit
