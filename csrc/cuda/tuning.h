#pragma once

#include <cstdint>

namespace blit::cuda {

// The kernels' shapes, chosen on an H100. Thread counts and tile sizes are powers of two.
struct Tuning {
  int64_t row_threads = 128;
  int64_t widening_row_threads = 512;  // At four times the width: keeps the few reads in bursts.
  int64_t line_bytes = 128;            // Long rows start their warps on a line of the destination.
  int64_t long_row_bytes = 2048;       // From here on, the lanes that this idles do not matter.
  int64_t row_group_bytes = 2048;      // Short rows are visited in groups this long in the source.

  int64_t tile_threads = 512;        // At most.
  int64_t tile_bytes = 16384;        // Of the source.
  int64_t large_tile_bytes = 32768;  // For short runs of narrow elements, and ragged ones' halos.
  int64_t min_tiles_per_edge = 8;    // With fewer, a part-filled last tile wastes too much.
  int64_t ragged_swap_band = 4;  // Tiles. Both sides have shared sectors, to be written together.

  int64_t min_byte_tile_run = 512;  // The kernel for misaligned bytes has one size of tile.
  int64_t byte_tile_band = 128;     // Tiles. Lines that neighbours share then stay in L2.

  int64_t packed_threads = 128;
  int64_t packed_tile_bytes = 16384;  // Of the wider side.

  int64_t strided_threads = 256;

  int64_t batch_threads = 128;
  int64_t link_blocks = 64;  // Enough to fill PCIe. A full grid would only starve other kernels.
};

}  // namespace blit::cuda
