#pragma once

#include <cstdint>

namespace blit::cuda {

// The kernels' shapes, chosen on an H100. Thread counts and tile sizes are powers of two.
struct Tuning {
  int64_t row_threads = 256;
  int64_t line_bytes = 128;       // Long rows start their warps on a cache line of the destination,
  int64_t long_row_bytes = 2048;  // and these are long: the idle lanes no longer matter.
  int64_t row_group_dst_bytes = 1024;  // Short rows are visited in groups that are this contiguous
  int64_t row_group_src_bytes = 1024;  // in the destination, and this in the source.

  int64_t tile_threads = 256;
  int64_t tile_bytes = 16384;       // Of the source. Shared memory allows 32768.
  int64_t tile_dst_preference = 1;  // How many times longer a tile may be along the destination.
  int64_t band_tiles = 64;          // Tiles along the destination before a step along the source.
  int64_t min_tiles_per_edge = 8;   // With fewer, a part-filled last tile wastes too much.

  int64_t packed_threads = 256;
  int64_t packed_tile_bytes = 16384;  // Of the wider side.

  int64_t strided_threads = 256;
};

}  // namespace blit::cuda
