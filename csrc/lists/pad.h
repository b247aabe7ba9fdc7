#pragma once

#include "csrc/core/padding.h"
#include "csrc/exec/executor.h"

namespace blit {

// Writes each byte of the destination once. On a GPU, its rows must have 16 bytes or more.
void pad(Executor& executor, Queue queue, const Padding& padding);

}  // namespace blit
