// Casts in one pass at any strides, for the pairs that take a single instruction. Gathering those
// for a vector loop, and scattering them again, would cost more than it saves.
#pragma once

#include "csrc/core/plan.h"

namespace blit::cpu {

using ScalarCast = void (*)(Address dst, Address src, const JointAxis& along);

// Null for any other pair.
ScalarCast find_scalar_cast(Element to, Element from);

}  // namespace blit::cpu
