#include "csrc/cuda/padding.cuh"

namespace blit::cuda {

void run_padding(const Padding& padding, const Launcher& launcher) {
  launch_padding(padding, launcher);
}

}  // namespace blit::cuda
