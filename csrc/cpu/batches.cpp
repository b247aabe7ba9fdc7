#include "csrc/cpu/batches.h"

#include "csrc/core/planner.h"
#include "csrc/cpu/cursor.h"
#include "csrc/cpu/tuning.h"

namespace blit::cpu {
namespace {

constexpr int64_t kBytesPerThread = 64 << 10;

void on_this_thread(int64_t count, int64_t /*grain*/, const RangeBody& body) { body(0, count); }

size_t item_at(const std::vector<int64_t>& starts, int64_t position) {
  return std::ranges::upper_bound(starts, position) - starts.begin() - 1;
}

void run_dense(Plan& plan, const DenseRun& dense, int64_t begin, int64_t end, Stores stores) {
  const int dst_width = plan.dst_width();
  const int src_width = plan.reads_source() ? plan.src_width() : 0;
  plan.dst = dense.dst + begin * dst_width;
  plan.src = dense.src + begin * src_width;
  plan.count = end - begin;
  if (plan.action == Action::Copy)
    return copy_bytes(plan.dst, plan.src, plan.count * dst_width, stores);
  plan.walk = Walk::Dense;
  plan.axes = {{plan.count, dst_width, src_width}};
  run(plan, on_this_thread, stores);
}

void run_box(Plan& plan, const SmallBox& box) {
  plan.walk = Walk::Strided;
  plan.dst = box.dst;
  plan.src = box.src;
  plan.count = box.count;
  plan.axes.truncate(0);
  for (int i = 0; i < box.rank; ++i)
    plan.axes.push_back({box.sizes[i], box.dst_strides[i], box.src_strides[i]});
  sort_and_merge(plan.axes, &JointAxis::dst_stride);
  if (plan.axes.empty()) plan.axes.push_back({1, plan.dst_width(), plan.src_width()});
  run(plan, on_this_thread);
}

void run_slice(const Part& part, int64_t round, int64_t rounds) {
  // Slices end with a row, if there are enough rows to go round.
  const int64_t unit = part.count / part.axes[0].size >= 4 * rounds ? part.axes[0].size : 1;
  const auto start_of = [&](int64_t i) { return part.count / unit * i / rounds * unit; };
  const Plan whole = part.plan();
  Plan plan = whole;
  for_each_box(whole.axes, start_of(round), start_of(round + 1), [&](const Box& box) {
    const Cursor first(whole.axes, part.dst, part.src, box.position);
    plan.dst = first.dst();
    plan.src = first.src();
    plan.axes = axes_of(box, whole.axes);
    plan.count = count_of(plan.axes);
    run(plan, on_this_thread);
  });
}

}  // namespace

void run(std::span<const Part> parts, int64_t round_bytes, ParallelFor parallel_for) {
  std::vector<int64_t> starts{0};
  for (const Part& part : parts) starts.push_back(starts.back() + part.count * part.width);
  const int64_t bytes = starts.back();
  // Each slice has a set-up to repay, so many parts need longer rounds.
  const int64_t least = round_bytes * ceil_div<int64_t>(std::ssize(parts), 4);
  const int64_t rounds = std::max<int64_t>(bytes / least, 1);
  // A slice belongs to the thread whose range holds its start, counted in bytes of all rounds.
  parallel_for(bytes, kBytesPerThread, [&](int64_t begin, int64_t end) {
    const auto start_of = [&](int64_t round, size_t i) {
      return static_cast<int64_t>((__int128{round} * bytes + starts[i]) / rounds);
    };
    for (auto round = static_cast<int64_t>(__int128{begin} * rounds / bytes);
         round < rounds && start_of(round, 0) < end; ++round) {
      for (size_t i = 0; i < parts.size(); ++i) {
        const int64_t start = start_of(round, i);
        if (begin <= start && start < end) run_slice(parts[i], round, rounds);
      }
    }
  });
}

void run(const FormulaBatch& batch, ParallelFor parallel_for) {
  std::vector<int64_t> starts{0};
  for (const DenseRun& run : batch.runs) starts.push_back(starts.back() + run.count);
  const int64_t bytes =
      starts.back() * (batch.conversion.dst.width() + batch.conversion.src.width());
  const auto stores =
      bytes > tuning().streaming_work_bytes ? Stores::Streaming : Stores::ByWorkSize;
  parallel_for(starts.back(), kBytesPerThread / batch.conversion.dst.width(),
               [&](int64_t begin, int64_t end) {
                 const auto formula = std::make_shared<Formula>(Formula{batch.terms, 0, {}});
                 Plan plan;
                 plan.action = Action::Convert;
                 plan.conversion = batch.conversion;
                 plan.formula = formula;
                 for (size_t item = item_at(starts, begin); starts[item] < end; ++item) {
                   const NumberedRun& run = batch.runs[item];
                   formula->terms.draws.entry = run.number;
                   formula->axes = {{run.count, 1, 1}};
                   plan.formula_origin = run.dst;
                   run_dense(plan, run, std::max(begin, starts[item]) - starts[item],
                             std::min(end, starts[item + 1]) - starts[item], stores);
                 }
               });
}

void run(const Batch& batch, ParallelFor parallel_for, Stores stores) {
  std::vector<int64_t> starts{0};
  for (const DenseRun& run : batch.runs) starts.push_back(starts.back() + run.count);
  for (const SmallBox& box : batch.boxes) starts.push_back(starts.back() + box.count);

  const int64_t grain = kBytesPerThread / batch.kind.dst_width();
  parallel_for(starts.back(), grain, [&](int64_t begin, int64_t end) {
    Plan plan = batch.kind;
    for (size_t item = item_at(starts, begin); starts[item] < end; ++item) {
      const int64_t start = starts[item];
      if (item < batch.runs.size()) {
        run_dense(plan, batch.runs[item], std::max(begin, start) - start,
                  std::min(end, starts[item + 1]) - start, stores);
      } else if (start >= begin) {
        run_box(plan, batch.boxes[item - batch.runs.size()]);
      }
    }
  });
}

}  // namespace blit::cpu
