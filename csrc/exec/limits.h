#pragma once

#include "csrc/core/planner.h"
#include "csrc/cuda/choose_walk.h"

namespace blit {

// Where one route gives way to another, and the size of their buffers. Chosen on an H100 with
// PCIe 5. Slots times their bytes is the scratch that a call may take: 64 MiB at most.
struct Limits {
  PlanLimits plan;
  cuda::WalkLimits walk;

  int64_t slots = 4;
  int64_t pinned_chunk_bytes = 16 << 20;
  // Half of a ring's slots are the host threads' at a time, and half the link's. A DMA is slow to
  // overwrite lines that the cores have just read and still cache, so a download's ring is longer.
  int64_t ring_slots = 8;
  int64_t download_ring_slots = 16;
  int64_t ring_chunk_bytes = 4 << 20;
  int64_t min_chunk_bytes = 512 << 10;  // Below this a chunk's steps cost more than they overlap,
  int64_t min_chunks = 16;              // and with fewer the pipeline's first and last ones show.

  int64_t mapped_kernel_bytes = 1 << 20;      // Up to here one kernel on pinned memory is quickest.
  int64_t mapped_scatter_count = 2048;        // The same for scattered elements, a packet each.
  int64_t driver_pageable_bytes = 512 << 10;  // Up to here the driver's own staging is.
  int64_t host_packing_bytes = 64 << 10;  // Up to here the CPU's cast and the driver's copy are.
  int64_t max_written_bytes = 8000;  // Up to here keys and factors ride in two kernels' parameters.

  // From this size on, a download's stores pass the host's caches by. An upload's do so below it:
  // a DMA is slow to read what a core has just written, and only a long upload lets that age.
  int64_t streaming_bytes = 128 << 20;
  // On so few threads they always do: those have no time to read each line first.
  int64_t upload_streaming_threads = 12;
  int64_t download_streaming_threads = 4;
  // Between short copies in the background a program is busy, and each thread that copies slows it.
  int64_t short_share_bytes = 128 << 20;
  int64_t short_share_threads = 8;  // They fill the link.
  int64_t crowded_transfers = 3;    // See Crowding.

  int64_t min_touch_bytes = 2 << 20;  // From here on a transfer looks for untouched pages,
  int64_t touch_ahead_chunks = 16;    // and faults them in this far ahead of the copy.

  // A transfer costs the link some microseconds. So many entries that are smaller share a
  // kernel, if one can start at once.
  int64_t min_engine_entry_bytes = 64 << 10;
  int64_t min_kernel_entries = 16;
  int64_t min_list_dma_bytes = 8 << 20;    // Larger pinned entries never do.
  int64_t min_list_chunk_bytes = 2 << 20;  // Each chunk of a list has its tables to launch.
  int64_t max_box_count = 1 << 16;  // A list's larger strided entries get a launch of their own.
  int64_t max_host_block_bytes = 256 << 10;  // The host copies a cache's smaller blocks whole.
  int64_t part_round_bytes = 64 << 10;  // What the host writes of all parts before it moves on.
  int64_t own_launch_factor = 16;  // A part's own tiles need so many times a lone copy's elements.
  int64_t own_broadcast_bytes = 16 << 20;  // A part that repeats its source runs alone from here,
  int64_t own_broadcast_run_bytes = 4096;  // if it writes runs as long as this.

  int64_t four_bit_scratch_bytes = 16 << 20;  // The caches hold it between a piece's two passes.

  int64_t min_dma_row_bytes = 64;
  int64_t min_dma_bytes = 256 << 10;  // Of each transfer, where a layout needs several.
  int64_t max_dma_pitch = (int64_t{1} << 31) - 1;

  // The grid of the kernel that stands in for a DMA. Each block keeps an SM from other kernels.
  int64_t thin_row_blocks = 4;
  int64_t thin_row_threads = 1024;
};

}  // namespace blit
