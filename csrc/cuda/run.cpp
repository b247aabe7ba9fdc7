#include "csrc/cuda/tile/cache.h"
#include "csrc/cuda/walks.h"

namespace blit::cuda {

void run(const Plan& plan, const Launcher& launcher) {
  if (plan.walk == Walk::Tile) {
    const TileLaunch* tiles = cached_tiles(plan, launcher.tuning, facts_of_current_device(),
                                           [&] { return is_capturing(launcher.stream); });
    if (tiles != nullptr)
      return plan.formula ? run_convert(plan, *tiles, launcher) : run_tiles(plan, *tiles, launcher);
  }
  if (plan.action == Action::Convert) return run_convert(plan, launcher);
  if (plan.action == Action::Swap) return run_swap(plan, launcher);
  if (plan.action != Action::Copy && plan.action != Action::Cast) return run_update(plan, launcher);
  switch (plan.walk) {
    case Walk::Dense:
    case Walk::Rows: return run_rows(plan, launcher);
    case Walk::Tile:
    case Walk::Strided: return run_strided(plan, launcher);
    case Walk::Reshape: return run_reshape(plan, launcher);
  }
}

}  // namespace blit::cuda
