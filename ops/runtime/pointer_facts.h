// What the driver knows of an address. The runtime's own call tells less.
#pragma once

#include "csrc/core/layout.h"

namespace blit::ops {

struct PointerFacts {
  bool is_pinned;
  bool is_managed;
  Address device_address;
  Span range;  // Of its registration.
};

PointerFacts facts_about(Address address);

// Whether kernels on the current GPU may read and write it.
bool is_open_to_current_gpu(Address address);

}  // namespace blit::ops
