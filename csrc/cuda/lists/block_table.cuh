// Several pieces of work in one launch. The kernel's parameters hold a table of entries, each with
// the first of the blocks that it needs. A block finds its entry by bisection, and then works as it
// would in a launch of that entry alone:
//
//   blocks    | 0  1  2 | 3 | 4  5 |
//   entries   | a       | b | c    |
#pragma once

#include "csrc/cuda/device.cuh"

namespace blit::cuda {

template <class Entry, int Capacity>
struct BlockTable {
  uint32_t blocks = 0;
  int size = 0;
  uint32_t first_blocks[Capacity];
  Entry entries[Capacity];

  bool full() const { return size == Capacity || blocks >= 1U << 30; }

  void add(const Entry& entry, int64_t entry_blocks) {
    first_blocks[size] = blocks;
    entries[size++] = entry;
    blocks += static_cast<uint32_t>(entry_blocks);
  }

  // Leaves `block` counting from the entry's first.
  BLIT_DEVICE int find(uint32_t& block) const {
    int low = 0;
    for (int high = size; high - low > 1;) {
      const int middle = (low + high) / 2;
      (first_blocks[middle] <= block ? low : high) = middle;
    }
    block -= first_blocks[low];
    return low;
  }
};

}  // namespace blit::cuda
