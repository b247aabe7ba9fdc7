#pragma once

#include "csrc/lists/unpack.h"
#include "ops/runtime/call.h"

namespace blit::ops {

// Checks one entry. `on_host` has the bytes that _pack returned, and `packed` is that or its copy
// on the destination's GPU.
Unpacking unpacking_of(Op op, Call& call, const Argument& dst, const Tensor& packed,
                       const Tensor& on_host);

}  // namespace blit::ops
