// Keys and indices, and the other small operands that are read whole before the work starts.
#pragma once

#include "ops/call.h"

namespace blit::ops {

void check_index_tensor(Op op, const Argument& indices);

// Raises IndexError for the first index outside [0, limit), which indexes `what`. For indices on a
// GPU it waits for the stream.
void check_index_range(Op op, Call& call, const Argument& indices, int64_t limit,
                       const std::string& what);

// A packed copy, cast to `element`, in scratch on `device`. One from the CPU causes no wait.
Address packed_copy(Op op, Call& call, const Argument& source, Element element, int device);

}  // namespace blit::ops
