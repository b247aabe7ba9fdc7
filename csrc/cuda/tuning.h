#pragma once

#include <cstdint>

namespace blit::cuda {

// The kernels' shapes, chosen on an H100. Thread counts and tile sizes are powers of two.
struct Tuning {
  int64_t row_threads = 128;
  int64_t widening_row_threads = 512;  // At four times the width: keeps the few reads in bursts.
  int64_t line_bytes = 128;            // Long rows start their warps on a line of the destination.
  int64_t long_row_bytes = 2048;       // From here on, the lanes that this idles do not matter.
  int64_t row_group_bytes = 1024;      // Short rows are visited in groups this long in the source.

  int64_t max_tile_bytes = 32768;
  int64_t max_tile_threads = 512;
  // Over so many elements, the Strided walk loses as much time as the search for a tile takes.
  int64_t search_elements = 16 << 20;

  int64_t strided_threads = 256;
  int64_t few_strided_threads = 128;  // So that a small tensor reaches more multiprocessors.
  int64_t early_launch = 1;           // See Start.

  int64_t batch_threads = 128;
  int64_t elements_for_each_turn = 12 << 20;  // Of a list. See convert_batch.cuh.
  int64_t part_round_blocks = 256;            // See parts.cuh.
  int64_t link_blocks = 64;  // Enough to fill PCIe. A full grid would only starve other kernels.
};

}  // namespace blit::cuda
