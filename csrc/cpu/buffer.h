#pragma once

#include "csrc/cpu/loops.h"

namespace blit::cpu {

// Uninitialised room on the stack, which is all the scratch that the CPU kernels take.
template <int64_t Bytes>
class Buffer {
 public:
  Address address() { return address_of(bytes_); }

 private:
  alignas(kLineBytes) char bytes_[Bytes];
};

}  // namespace blit::cpu
