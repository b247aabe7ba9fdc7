#pragma once

#include "csrc/core/plan.h"

namespace blit {

// Reads one element of host memory now, as the operand of `action` on `dst`.
Operand host_operand(Address address, Element element, Action action, Element dst);

}  // namespace blit
