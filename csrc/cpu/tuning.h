// The CPU kernels' thresholds. None of them changes a result, and each may be any positive number.
#pragma once

#include <cstdint>
#include <string>

#include "csrc/cpu/loops.h"
#include "csrc/cpu/processor.h"

namespace blit::cpu {

struct Tuning {
  // Less is not worth waking a thread for. Where elements move one by one, their number counts too.
  int64_t thread_bytes = 128 << 10;
  int64_t thread_elements = 32 << 10;

  // Work that touches more than this many bytes takes streaming stores, and prefetches.
  int64_t streaming_work_bytes = last_level_cache_bytes() / 4 * 3;
  int64_t prefetching_work_bytes = 4 << 20;
  int64_t prefetch_bytes = 8192;  // How far ahead.
  // A streamed run this long is read in quarters, each on a page of its own. On a Xeon that is up
  // to half as fast again. On an EPYC it is several times slower, if both sides are aligned alike.
  int64_t min_quartered_bytes = is_amd() ? int64_t{1} << 40 : 16 << 10;
  // A shorter run never goes to memcpy(). glibc's is six times slower than vectors on an EPYC, if
  // the destination lies a few bytes further into its page than the source.
  int64_t min_memcpy_bytes = is_amd() ? int64_t{1} << 40 : 1;

  int64_t min_row_bytes = 256;      // A shorter run is not worth a call of its own.
  int64_t min_line_elements = 512;  // Nor is a shorter line of single elements.
  // Short ragged rows whose cast narrows them further than this are not streamed. On a Xeon, that
  // was a fifth slower than ordinary stores.
  int64_t max_joined_narrowing = is_amd() ? 16 : 1;

  // Transposition. The second-level cache holds this tile, its buffer, and the next tile. The
  // buffer has room for no more than this default.
  int64_t tile_bytes = 128 << 10;
  int64_t min_tile_bytes = 16 << 10;
  int64_t min_tiles = 64;  // Smaller work has smaller tiles, so that threads get equal shares.
  int64_t max_tile_cell_bytes = 2048;  // Longer runs go row by row, in the destination's order.
  int64_t min_tile_count = 256;        // Elements of the matrix, and of a run in its destination.
  int64_t min_tile_run = 16;
  // Streamed runs up to this long have their pages looked up ahead, at the price of a line each.
  // That gained 10 to 40% on an EPYC, and lost up to 25% on a Xeon.
  int64_t max_page_prefetch_run_bytes = is_amd() ? 1024 : 1;

  Hints hints_for_run(int64_t bytes, bool stream, int64_t ahead) const {
    return {stream, ahead, ahead, bytes >= min_quartered_bytes, bytes < min_memcpy_bytes};
  }
};

Tuning& tuning();

// Sets a field by name and returns what it was. For tests and tuning runs: no kernel may be
// running.
int64_t exchange_tuning(const std::string& name, int64_t value);

}  // namespace blit::cpu
