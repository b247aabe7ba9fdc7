// The walk for many short axes, such as those of image patches. No line is long enough to repay a
// call, so a patch of the destination is gathered by a list of offsets, which all patches share.
#include "csrc/cpu/buffer.h"
#include "csrc/cpu/cursor.h"
#include "csrc/cpu/walks.h"

namespace blit::cpu {
namespace {

constexpr int64_t kPatchBytes = 4096;  // In the source's dtype.
constexpr int64_t kMaxPatchCells = 512;
constexpr int64_t kMinPatchCells = 32;
constexpr int64_t kMinPatches = 16;  // Fewer do not repay the list.
constexpr int64_t kShortAxis = 16;

}  // namespace

bool walk_listed(const Work& work, const Grid& grid) {
  const int64_t cell_bytes = grid.length * work.src_width;
  if (!work.copies() || grid.axes.size() < 2 || grid.axes[0].size >= kShortAxis) return false;
  const int64_t most = std::min(kPatchBytes / cell_bytes, kMaxPatchCells);
  // A patch has some whole axes, and some steps of the next, along which patches follow each other.
  JointAxes outer = grid.axes;
  JointAxes inner;
  int64_t cells = 1;
  const auto continues = [&] {
    return outer[0].dst_stride == cells * grid.length * work.dst_width;
  };
  while (outer.size() > 1 && continues() && cells * outer[0].size <= most) {
    inner.push_back(outer.take(0));
    cells *= inner.back().size;
  }
  const JointAxis along = outer[0];
  const int64_t steps = continues() ? std::min(most / cells, along.size) : 1;
  outer[0] = pieces_of(along, steps);
  if (inner.empty() || cells * steps < kMinPatchCells || count_of(outer) < kMinPatches)
    return false;

  int64_t offsets[kMaxPatchCells];
  inner.push_back({steps, along.dst_stride, along.src_stride});
  Cursor cell(inner, 0, 0, 0);
  for (int64_t i = 0; i < cells * steps; ++i, cell.advance(1)) offsets[i] = cell.src();

  const bool direct = work.row_action.keeps_bits() && !work.stream;
  const int64_t prefetch_step = std::max<int64_t>(kLineBytes / cell_bytes, 1);
  work.share(count_of(outer), work.element_grain(), [&](int64_t begin, int64_t end) {
    Buffer<kPatchBytes> gathered;
    Cursor cursor(outer, work.plan.dst, work.plan.src, begin);
    Cursor later(outer, work.plan.dst, work.plan.src,
                 (begin + work.ahead() / kPatchBytes) % count_of(outer));
    for (; begin < end; ++begin, cursor.advance(1), later.advance(1)) {
      const int64_t now = cells * std::min(steps, along.size - cursor.step(0) * steps);
      for (int64_t i = 0; work.prefetch && i < now; i += prefetch_step)
        prefetch(later.src() + offsets[i] + cell_bytes - 1);
      work.loops.gather_cells(direct ? cursor.dst() : gathered.address(),
                              {cursor.src(), offsets, now}, cell_bytes);
      if (direct) continue;
      work.prefetch_edges(later.dst(), now * grid.length * work.dst_width);
      work.row_action.on_row(cursor.dst(), gathered.address(),
                             {now * grid.length, work.dst_width, work.src_width}, {work.stream});
    }
  });
  return true;
}

}  // namespace blit::cpu
