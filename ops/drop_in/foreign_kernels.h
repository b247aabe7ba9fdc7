// A program may register its own kernel for one of PyTorch's operators. That one must run.
#pragma once

#include <c10/core/DispatchKeySet.h>

#include "ops/drop_in/tally.h"

namespace blit::drop_in {

// Whether a call on these backends could reach such a kernel, by way of another operator too.
bool reaches_foreign_kernel(Operator op, c10::DispatchKeySet keys);

}  // namespace blit::drop_in
