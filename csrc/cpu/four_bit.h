#pragma once

#include "csrc/core/four_bit.h"
#include "csrc/core/scale_choice.h"
#include "csrc/cpu/kernels.h"

namespace blit::cpu {

void run(const FourBitRun& work, ParallelFor parallel_for);
void run(const ScaleChoosing& work, ParallelFor parallel_for);

}  // namespace blit::cpu
