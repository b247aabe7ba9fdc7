// What only the driver's own interface offers, in every version of CUDA that we build with.
#pragma once

#include "csrc/exec/runtime.h"

struct CUstream_st;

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

// Queues flat transfers in one call, at a third of the cost. False, with nothing done, if it
// cannot: before CUDA 12.8, on the default stream, and during capture.
bool transfer_as_batch(std::span<const Dma> dmas, CUstream_st* stream);

}  // namespace blit::ops
