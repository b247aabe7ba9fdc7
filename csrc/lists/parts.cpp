#include "csrc/lists/parts.h"

#include <memory>
#include <utility>

#include "csrc/cpu/batches.h"
#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/kernels.h"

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

}  // namespace

void Parts::add(const Pair& pair) {
  plan_copy(pair, executor_.limits().plan, [this](Plan& plan) {
    cuda::choose_walk(plan, executor_.limits().walk);
    add(plan);
  });
}

void Parts::add(const Plan& plan) {
  const bool backwards = runs_backwards(plan.axes);
  const bool needs_tiles = !backwards && plan.walk == Walk::Tile && cuda::transposes(plan);
  if (needs_tiles || plan.walk == Walk::Reshape || plan.axes.size() > Part::kMaxAxes) {
    Plan alone = plan;
    if (backwards) alone.walk = Walk::Strided;
    return executor_.runtime().run(queue_, alone, false);
  }
  parts_.emplace_back(plan, cuda::suits_rows(forwards(plan), executor_.limits().walk));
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
