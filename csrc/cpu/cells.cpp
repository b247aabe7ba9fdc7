// The walk for any strides: patches of two axes, a line of cells at a time.
#include "csrc/cpu/cursor.h"
#include "csrc/cpu/walks.h"

namespace blit::cpu {
namespace {

constexpr int64_t kPatchCells = 4096;
constexpr int64_t kShortAxis = 16;   // Not worth a call for each line.
constexpr int64_t kCrossLines = 32;  // Of a patch whose lines share cache lines.

// The axis on which the source moves least, if that is less than on `along`.
int find_crossing(const JointAxes& axes, const JointAxis& along) {
  int found = -1;
  int64_t least = along.src_stride;
  for (int i = 0; i < axes.size(); ++i) {
    if (axes[i].src_stride == 0 || axes[i].src_stride >= least) continue;
    least = axes[i].src_stride;
    found = i;
  }
  return found;
}

}  // namespace

void walk_cells(const Work& work, const Grid& grid) {
  const Plan& plan = work.plan;
  if (grid.axes.size() == 1) {
    const JointAxis axis = grid.axes[0];
    return work.share(axis.size, work.element_grain(), [&](int64_t begin, int64_t end) {
      work.actor.on_cells(plan.dst + begin * axis.dst_stride, plan.src + begin * axis.src_stride,
                          {end - begin, axis.dst_stride, axis.src_stride}, grid.length,
                          work.stream);
    });
  }

  JointAxes patches = grid.axes;
  JointAxis along = patches.take(0);
  const int crossing = plan.reads_source() ? find_crossing(patches, along) : -1;
  JointAxis across = patches.take(std::max(crossing, 0));
  const bool turned = along.size < std::min(across.size, kShortAxis);
  if (turned) std::swap(along, across);

  // Where lines share cache lines, they are short enough for those to stay in the cache.
  const bool crosses = turned || crossing >= 0;
  const int64_t cells = ceil_div(kPatchCells, grid.length);
  const int64_t length =
      std::min(along.size, crosses ? ceil_div(cells, std::min(across.size, kCrossLines)) : cells);
  const int64_t height = std::min(across.size, ceil_div(cells, length));
  patches.insert(0, pieces_of(across, height));
  patches.insert(0, pieces_of(along, length));

  work.share(count_of(patches), work.element_grain(), [&](int64_t begin, int64_t end) {
    Cursor cursor(patches, plan.dst, plan.src, begin);
    for (; begin < end; ++begin, cursor.advance(1)) {
      const JointAxis line{std::min(length, along.size - cursor.step(0) * length), along.dst_stride,
                           along.src_stride};
      const int64_t lines = std::min(height, across.size - cursor.step(1) * height);
      for (int64_t i = 0; i < lines; ++i) {
        work.actor.on_cells(cursor.dst() + i * across.dst_stride,
                            cursor.src() + i * across.src_stride, line, grid.length,
                            work.stream && !crosses);
      }
    }
  });
}

}  // namespace blit::cpu
