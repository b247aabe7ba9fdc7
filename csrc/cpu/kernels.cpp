#include "csrc/cpu/kernels.h"

#include "csrc/cpu/level.h"
#include "csrc/cpu/walks.h"

namespace blit::cpu {
namespace {

int64_t bytes_touched(const Plan& plan) {
  const bool two_sided = plan.reads_source() && plan.action != Action::Add;
  int64_t read = two_sided ? plan.count : 0;
  for (const JointAxis& axis : plan.axes) {
    if (axis.src_stride == 0 && plan.walk != Walk::Reshape) read /= axis.size;
  }
  return plan.count * plan.dst_width() + read * plan.src_width();
}

const char* walk(const Plan& plan, ParallelFor parallel_for, Stores stores) {
  const Loops& loops = *level().loops;
  const Tuning& tuned = tuning();
  const int64_t bytes = bytes_touched(plan);
  const bool large = stores == Stores::Streaming || bytes > tuned.streaming_work_bytes;
  // Swap and Add have just read the lines that they write, so streaming would save them nothing.
  const bool overwrites = plan.action != Action::Swap && plan.action != Action::Add;
  const Work work{.plan = plan,
                  .loops = loops,
                  .tuning = tuned,
                  .parallel_for = parallel_for,
                  .row_action = RowAction(plan, loops, parallel_for != nullptr),
                  .dst_width = plan.dst_width(),
                  .src_width = plan.src_width(),
                  .stream = large && overwrites && stores != Stores::Cached,
                  .prefetch = large || bytes > tuned.prefetching_work_bytes};
  if (plan.walk != Walk::Reshape) return choose_and_walk(work);
  walk_reshape(work);
  return name_of(plan.walk);
}

}  // namespace

void run(const Plan& plan, ParallelFor parallel_for, Stores stores) {
  walk(plan, parallel_for, stores);
}

const char* kernel_name(const Plan& plan, Stores stores) { return walk(plan, nullptr, stores); }

void copy_bytes(Address dst, Address src, int64_t bytes, Stores stores) {
  const Loops& loops = *level().loops;
  const bool stream = stores == Stores::ByWorkSize ? 2 * bytes > tuning().streaming_work_bytes
                                                   : stores == Stores::Streaming;
  const int64_t ahead = stream ? tuning().prefetch_bytes : 0;
  loops.copy(dst, src, bytes, tuning().hints_for_run(bytes, stream, ahead));
  if (stream) loops.fence();
}

void set_sparse(const Layout& dst, const int64_t* keys, Address values, int64_t count) {
  const int64_t limit = dst.count();
  visit_width(dst.element.width(), [&](auto width) {
    for (int64_t i = 0; i < count; ++i) {
      if (keys[i] < 0 || keys[i] >= limit) continue;
      memcpy(pointer_at(dst.address_at(keys[i])), pointer_at(values + i * width), width);
    }
  });
}

}  // namespace blit::cpu
