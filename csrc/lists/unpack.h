// Copies whose sources are packed. The link carries the packed bytes, and the destination's device
// unpacks them.
#pragma once

#include "csrc/exec/executor.h"

namespace blit {

struct Unpacking {
  Layout dst;  // Its row-major order is that of the packed values. It may have any element.
  Site dst_site;
  Address packed;
  Site packed_site;       // The host, or the destination's GPU.
  const int64_t* starts;  // Of the slabs, on the host.
};

// In order.
void unpack(Executor& executor, std::span<const Unpacking> entries, bool non_blocking);

}  // namespace blit
