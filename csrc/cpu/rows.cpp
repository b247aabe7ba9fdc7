// The walks that take one run after another, in the destination's order.
#include "csrc/cpu/buffer.h"
#include "csrc/cpu/cursor.h"
#include "csrc/cpu/walks.h"

namespace blit::cpu {
namespace {

constexpr int64_t kMaxJoinedRowBytes = 1024;
constexpr int64_t kJoinedBytes = 2048;

// A streamed cast has two slow edges in each row that is not whole cache lines.
bool has_slow_edges(const Work& work, const JointAxes& axes) {
  const int64_t bytes = axes[0].size * work.dst_width;
  return work.stream && work.plan.action == Action::Cast && axes.size() > 1 &&
         axes[1].dst_stride == bytes && bytes <= kMaxJoinedRowBytes && bytes % kLineBytes != 0;
}

// Casts a few rows into a buffer, behind what the last ones left of a cache line, and streams the
// lines that are then whole.
void walk_joined_rows(const Work& work, JointAxes axes, int64_t ahead) {
  const JointAxis row = axes.take(0);
  const JointAxis rows = axes[0];
  const int64_t src_bytes = (row.size - 1) * row.src_stride + work.src_width;
  work.share(count_of(axes), work.row_grain(), [&](int64_t begin, int64_t end) {
    Buffer<kJoinedBytes + kMaxJoinedRowBytes + 2 * kLineBytes> joined;
    Cursor cursor(axes, work.plan.dst, work.plan.src, begin);
    while (begin < end) {
      const int64_t now = std::min(rows.size - cursor.step(0), end - begin);
      Address dst = cursor.dst();
      int64_t held = 0;
      for (int64_t i = 0; i < now; ++i) {
        const Address src = cursor.src() + i * rows.src_stride;
        // The prefetching of the cast, which goes by bundles, serves ragged rows badly.
        prefetch_runs(src + ahead, src_bytes, 1, 0);
        work.row_action.on_row(joined.address() + held, src, row, {});
        held += rows.dst_stride;
        if (held < kJoinedBytes && i + 1 < now) continue;
        const int64_t bytes = held;
        held = i + 1 < now ? std::min((dst + bytes) % kLineBytes, bytes) : 0;
        work.loops.copy(dst, joined.address(), bytes - held, {true});
        dst += bytes - held;
        memmove(pointer_at(joined.address()), pointer_at(joined.address() + bytes - held),
                kLineBytes);
      }
      cursor.advance(now);
      begin += now;
    }
  });
}

}  // namespace

bool is_long_row(const Work& work, int64_t length) {
  if (length > RowAction::kMaxCell) return true;
  // A cast pads a ragged end to a whole bundle, which a short row would mostly consist of.
  const bool few_edges = length % kBundle == 0 || (work.prefetch && length >= 2 * kBundle);
  return length * work.widest() >= work.tuning.min_row_bytes &&
         (work.row_action.keeps_bits() || few_edges);
}

void walk_rows(const Work& work, const JointAxes& axes) {
  constexpr int64_t kLongRow = 64 << 10;
  const JointAxis row = axes[0];
  const int64_t row_bytes = row.size * work.widest();
  Hints hints = work.tuning.hints_for_run(row_bytes, work.stream, work.ahead());
  // What follows a short row in memory may never be read, so it prefetches a later row instead.
  if (work.prefetch && axes.size() > 1 && row_bytes < kLongRow) {
    const int64_t rows_ahead = std::min(ceil_div(hints.ahead, row_bytes), axes[1].size / 2);
    hints.ahead = rows_ahead * axes[1].src_stride;
    hints.dst_ahead = rows_ahead * axes[1].dst_stride;
  }
  if (has_slow_edges(work, axes)) {
    if (work.src_width <= work.dst_width * work.tuning.max_joined_narrowing)
      return walk_joined_rows(work, axes, hints.ahead);
    hints.stream = false;
  }

  // Threads part at whole bundles, so that they seldom share a cache line.
  const int64_t count = work.plan.count;
  work.share(ceil_div(count, kBundle), work.row_grain(), [&](int64_t begin, int64_t end) {
    Cursor cursor(axes, work.plan.dst, work.plan.src, begin * kBundle);
    for (int64_t left = std::min(end * kBundle, count) - begin * kBundle; left > 0;) {
      const int64_t now = std::min(row.size - cursor.step(0), left);
      work.prefetch_edges(cursor.dst() + hints.dst_ahead, now * work.dst_width);
      work.row_action.on_row(cursor.dst(), cursor.src(), {now, row.dst_stride, row.src_stride},
                             hints);
      cursor.advance(now);
      left -= now;
    }
  });
}

void walk_uniform_rows(const Work& work, JointAxes axes) {
  const int64_t length = axes.take(0).size;
  work.share_rows(axes, work.row_grain(), [&](Address dst, Address src, const JointAxis& rows) {
    work.row_action.on_uniform_rows(dst, src, rows, length, work.stream);
  });
}

void walk_reshape(const Work& work) {
  const Plan& plan = work.plan;
  JointAxes src_axes;
  for (const Axis& axis : plan.src_axes) src_axes.push_back({axis.size, 0, axis.stride});
  const JointAxis dst_row = plan.axes[0];
  const JointAxis src_row = src_axes[0];
  work.share(plan.count, work.element_grain(), [&](int64_t begin, int64_t end) {
    Cursor to(plan.axes, plan.dst, 0, begin);
    Cursor from(src_axes, 0, plan.src, begin);
    while (begin < end) {
      const JointAxis run{
          std::min({dst_row.size - to.step(0), src_row.size - from.step(0), end - begin}),
          dst_row.dst_stride, src_row.src_stride};
      if (work.row_action.is_row(run)) {
        work.row_action.on_row(to.dst(), from.src(), run, {work.stream, 0});
      } else {
        work.row_action.on_cells(to.dst(), from.src(), run, 1, false);
      }
      to.advance(run.size);
      from.advance(run.size);
      begin += run.size;
    }
  });
}

}  // namespace blit::cpu
