#pragma once

#include "csrc/cuda/kernels.h"

namespace blit::cuda {

// A block that does nothing, to learn whether the GPU has room for one.
void launch_nothing(const Launcher& launcher);

}  // namespace blit::cuda
