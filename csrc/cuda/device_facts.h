#pragma once

#include <cstdint>

struct CUstream_st;

namespace blit::cuda {

// What the choice of a tile needs to know of a GPU.
struct DeviceFacts {
  int multiprocessors;
  int resident_threads;       // Of one multiprocessor,
  int shared_bytes;           // and so is this.
  int reserved_shared_bytes;  // For each block.
  float cycles_per_microsecond;
  float bytes_per_microsecond;  // The memory's peak.
};

const DeviceFacts& facts_of_current_device();

bool is_capturing(CUstream_st* stream);

}  // namespace blit::cuda
