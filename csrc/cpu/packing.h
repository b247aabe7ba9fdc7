#pragma once

#include <array>
#include <vector>

#include "csrc/core/packing.h"
#include "csrc/cpu/kernels.h"

namespace blit::cpu {

// Packs dense bfloat16 in two passes, of which the first finds the size.
class Packer {
 public:
  using Exponents = std::array<uint8_t, packing::kEscape>;

  Packer(Address values, int64_t count, ParallelFor parallel_for);

  int64_t bytes() const { return starts_.back(); }
  void write(Address packed, ParallelFor parallel_for) const;

 private:
  Address values_;
  int64_t count_;
  std::vector<Exponents> exponents_;
  std::vector<int64_t> starts_;
};

void run(const packing::SlabRun& slabs, ParallelFor parallel_for);

}  // namespace blit::cpu
