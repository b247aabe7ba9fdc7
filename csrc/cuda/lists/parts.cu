#include "csrc/cuda/lists/parts.cuh"

namespace blit::cuda {

void run_parts(std::span<const Part> parts, const Launcher& launcher) {
  launch_parts(parts, launcher);
}

}  // namespace blit::cuda
