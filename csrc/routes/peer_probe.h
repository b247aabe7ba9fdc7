#pragma once

#include "csrc/exec/executor.h"

namespace blit {

// Whether data really arrives between two GPUs that claim peer access: some boards deliver zeros.
// Tries the driver's copy and a kernel's reads and writes, each way, and waits for both streams.
// There is no answer while scratch comes from a pool that only its own GPU has mapped.
std::optional<bool> peer_access_delivers(Executor& executor, int device, int other);

}  // namespace blit
