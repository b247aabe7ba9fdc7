// The walks for any strides, a line of cells at a time.
#include "csrc/cpu/cursor.h"
#include "csrc/cpu/walks.h"

namespace blit::cpu {
namespace {

constexpr int64_t kPatchCells = 4096;
// Fewer cells are not worth a call.
constexpr int64_t kShortLine = 16;
constexpr int64_t kShortCastLine = 32;
constexpr int64_t kCrossLength = 128;

// The first axis that is long enough, or else the longest.
int find_line(const JointAxes& axes, int64_t enough) {
  int found = 0;
  for (int i = 1; i < axes.size() && axes[found].size < enough; ++i) {
    if (axes[i].size > axes[found].size) found = i;
  }
  return found;
}

// The axis on which the source moves least.
int find_source_line(const JointAxes& axes) {
  int found = 0;
  for (int i = 1; i < axes.size(); ++i) {
    const int64_t step = std::abs(axes[i].src_stride);
    if (step != 0 && step < std::abs(axes[found].src_stride)) found = i;
  }
  return found;
}

// Streamed cells go by way of a buffer. For whole words that need no cast, that second pass costs
// more than it saves.
bool streams(const Work& work, int64_t length) {
  return work.stream && !(length == 1 && work.dst_width >= 4 && work.row_action.keeps_bits());
}

void walk_line(const Work& work, const JointAxis& axis, int64_t length) {
  const int64_t src_bytes = length * work.src_width;
  const bool stream = streams(work, length);
  const bool streams_gaps = stream && work.copies() && axis.src_stride > 0 &&
                            axis.dst_stride == length * work.dst_width &&
                            (length > 1 || axis.src_stride <= kLineBytes);
  const int64_t fetched = std::min(axis.src_stride, round_up(src_bytes, kLineBytes));
  const int64_t cells_ahead = streams_gaps ? ceil_div(work.ahead(), fetched) : 0;
  work.share(axis.size, work.element_grain(), [&](int64_t begin, int64_t end) {
    const Address dst = work.plan.dst + begin * axis.dst_stride;
    const Address src = work.plan.src + begin * axis.src_stride;
    const JointAxis part{end - begin, axis.dst_stride, axis.src_stride};
    if (streams_gaps) return work.row_action.stream_cells(dst, src, part, length, cells_ahead);
    work.row_action.on_cells(dst, src, part, length, stream);
  });
}

}  // namespace

void walk_short_lines(const Work& work, JointAxes axes) {
  const JointAxis line = axes.take(0);
  const LinesLoop copy = work.loops.copy_lines[work.dst_width];
  work.share_rows(
      axes, work.element_grain(),
      [&](Address dst, Address src, const JointAxis& lines) { copy(dst, src, line, lines); });
}

void walk_cells(const Work& work, const Grid& grid) {
  const Plan& plan = work.plan;
  if (grid.axes.size() == 1) return walk_line(work, grid.axes[0], grid.length);

  const int line_axis =
      find_line(grid.axes, work.row_action.keeps_bits() ? kShortLine : kShortCastLine);
  const int source_axis = plan.reads_source() ? find_source_line(grid.axes) : 0;
  const int patch_axis = line_axis != 0 ? 0 : std::max(source_axis, 1);
  const JointAxis along = grid.axes[line_axis];
  const JointAxis across = grid.axes[patch_axis];

  // Where lines share cache lines, they are short enough for those to stay in the cache.
  const bool crosses = line_axis != 0 || source_axis != 0;
  const int64_t cells = ceil_div(kPatchCells, grid.length);
  const int64_t length = std::min(along.size, crosses ? std::min(cells, kCrossLength) : cells);
  const int64_t height = std::min(across.size, ceil_div(cells, length));
  JointAxes patches = grid.axes;
  patches[line_axis] = pieces_of(along, length);
  patches[patch_axis] = pieces_of(across, height);

  // The processor does not foresee the jump from one short line to the next.
  const int64_t line_bytes = length * along.src_stride;
  const bool prefetches = work.prefetch && !crosses && line_bytes > 0 &&
                          line_bytes < work.ahead() && along.src_stride <= kLineBytes;
  const int64_t lines_ahead = prefetches ? work.ahead() / line_bytes : 0;

  work.share(count_of(patches), work.element_grain(), [&](int64_t begin, int64_t end) {
    Cursor cursor(patches, plan.dst, plan.src, begin);
    for (; begin < end; ++begin, cursor.advance(1)) {
      const JointAxis line{std::min(length, along.size - cursor.step(line_axis) * length),
                           along.dst_stride, along.src_stride};
      const int64_t lines = std::min(height, across.size - cursor.step(patch_axis) * height);
      for (int64_t i = 0; i < lines; ++i) {
        const Address later = cursor.src() + (i + lines_ahead) * across.src_stride;
        for (int64_t at = 0; lines_ahead > 0 && at < line_bytes; at += kLineBytes)
          prefetch(later + at);
        work.row_action.on_cells(cursor.dst() + i * across.dst_stride,
                                 cursor.src() + i * across.src_stride, line, grid.length,
                                 streams(work, grid.length) && !crosses);
      }
    }
  });
}

}  // namespace blit::cpu
