#include "csrc/lists/parts.h"

#include <memory>
#include <utility>

#include "csrc/cpu/batches.h"
#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/kernels.h"
#include "csrc/cuda/memory.h"

namespace blit {
namespace {

// The same memory with every axis forwards, which is all that the choice of a walk knows.
Plan forwards(Plan plan) {
  for (JointAxis& axis : plan.axes) {
    if (axis.src_stride >= 0) continue;
    plan.src += (axis.size - 1) * axis.src_stride;
    axis.src_stride = -axis.src_stride;
  }
  return plan;
}

// Such parts must be written at one time with their neighbours, to meet them in L2.
bool writes_scraps(const Plan& plan) {
  const int64_t bytes = cuda::bytes_between_gaps(plan);
  const bool is_ragged = (plan.dst | bytes) % cuda::kSectorBytes != 0;
  return bytes < (is_ragged ? cuda::kLineBytes : 2 * cuda::kSectorBytes);
}

// Its source is cached, so the shared kernel's look-up of its part would be most of the work.
bool is_long_broadcast(const Plan& plan, const Limits& limits) {
  return plan.walk == Walk::Rows && plan.count * plan.dst_width() >= limits.own_broadcast_bytes &&
         cuda::bytes_between_gaps(plan) >= limits.own_broadcast_run_bytes &&
         std::ranges::any_of(plan.axes, [](const JointAxis& axis) { return axis.src_stride == 0; });
}

}  // namespace

void Parts::add(const Pair& pair) {
  plan_copy(pair, executor_.limits().plan, [this](Plan& plan) {
    cuda::choose_walk(plan, executor_.limits().walk);
    add(plan);
  });
}

// A launch takes the host as long as the GPU needs for a million elements, one by one.
bool Parts::repays_a_launch(const Plan& plan) const {
  if (runs_backwards(plan.axes)) return false;
  if (!queue_.on_host() && is_long_broadcast(plan, executor_.limits())) return true;
  if (plan.walk != Walk::Tile || !cuda::transposes(plan)) return false;
  if (queue_.on_host()) return true;
  cuda::WalkLimits dearer = executor_.limits().walk;
  dearer.min_tile_count *= executor_.limits().own_launch_factor;
  // Alone, wide elements take tiles at half that count. But their launch costs the host no less.
  return plan.count >= dearer.min_tile_count && !writes_scraps(plan) &&
         cuda::tiles_pay(plan, dearer);
}

void Parts::add(const Plan& plan) {
  if (repays_a_launch(plan) || plan.walk == Walk::Reshape || plan.axes.size() > Part::kMaxAxes) {
    Plan alone = plan;
    if (runs_backwards(plan.axes)) alone.walk = Walk::Strided;
    return executor_.runtime().run(queue_, alone, false);
  }
  if (!queue_.on_host() && !cuda::is_near(plan.axes)) return add_in_halves(plan);
  parts_.emplace_back(plan, cuda::suits_rows(forwards(plan), executor_.limits().walk));
}

void Parts::add_in_halves(Plan plan) {
  JointAxis& axis = *std::ranges::max_element(plan.axes, {}, cuda::reach_of);
  const int64_t cut = halfway(axis.size);
  for (const int64_t size : {cut, axis.size - cut}) {
    axis.size = size;
    plan.count = count_of(plan.axes);
    plan.walk = Walk::Strided;
    add(plan);
    plan.dst += size * axis.dst_stride;
    plan.src += size * axis.src_stride;
  }
}

void Parts::flush() {
  if (parts_.empty()) return;
  const auto parts = std::make_shared<const std::vector<Part>>(std::exchange(parts_, {}));
  Job job = gpu_job("parts", ceil_div<int64_t>(std::ssize(*parts), cuda::kPartsPerLaunch),
                    [&](const auto& launcher) { cuda::run_parts(*parts, launcher); });
  job.on_host = [parts, bytes = executor_.limits().part_round_bytes](cpu::ParallelFor threads) {
    cpu::run(*parts, bytes, threads);
  };
  executor_.runtime().run(queue_, job);
}

}  // namespace blit
