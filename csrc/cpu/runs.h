// The actions, over one strided run of elements at any alignment.
#pragma once

#include "csrc/core/plan.h"

namespace blit::cpu {

using RunFunction = void (*)(const Plan& plan, Address dst, Address src, JointAxis run);

RunFunction run_function(const Plan& plan);

}  // namespace blit::cpu
