#include "csrc/cuda/indexed/indexed.cuh"

namespace blit::cuda {

void run(const IndexedCopy& copy, bool over_link, const Launcher& launcher) {
  visit_transfer(copy.block,
                 [&](const auto& action) { launch_indexed(copy, action, over_link, launcher); });
}

}  // namespace blit::cuda
