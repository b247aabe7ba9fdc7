#include "csrc/cuda/scaled/four_bit.cuh"

namespace blit::cuda {

void run(const FourBitRun& work, const Launcher& launcher) { launch_four_bits(work, launcher); }

void run(const FourBitRun& work, const ScaleChoice& choice, const Launcher& launcher) {
  launch_four_bits(work, choice, launcher);
}

void run(const ScaleChoosing& work, const Launcher& launcher) { launch_choosing(work, launcher); }

}  // namespace blit::cuda
