#include "csrc/cuda/device.cuh"
#include "csrc/cuda/nothing.h"

namespace blit::cuda {
namespace {

__global__ void nothing_kernel(int /*unused*/) {}

}  // namespace

void launch_nothing(const Launcher& launcher) {
  launch(nothing_kernel, 1, launcher.tuning.max_tile_threads, 0, launcher, 0);
}

}  // namespace blit::cuda
