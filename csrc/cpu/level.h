// Which instruction set the CPU kernels use.
#pragma once

#include <string>
#include <vector>

#include "csrc/cpu/loops.h"

namespace blit::cpu {

struct Level {
  const char* name;
  const Loops* loops;
};

// Those that this processor can run, the best last.
const std::vector<Level>& available_levels();

// The best, unless TORCH_BLIT_CPU_LEVEL names another. Throws if that one is not available.
const Level& level();

// For every thread, from its next call on. Throws if the level is not available.
void force_level(const std::string& name);

}  // namespace blit::cpu
