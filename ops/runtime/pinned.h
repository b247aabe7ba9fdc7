// Page-locked memory on CUDA and PyTorch: telling it from pageable, pinning it, and keeping it
// while work is queued. csrc/host/pinned_ranges.h has the rules.
#pragma once

#include <c10/core/Storage.h>
#include <c10/cuda/CUDAStream.h>

#include "csrc/exec/runtime.h"
#include "csrc/host/ring_backlog.h"

namespace blit::ops {

// As kernels on that GPU see it.
Site host_site(const c10::DataPtr& data, Span span, c10::DeviceIndex device);

// Waits if this thread's streams still have too many of earlier calls'. None if others have all.
std::optional<PinnedRing> allocate_pinned_ring(int64_t bytes);

// Keeps memory that PyTorch or blit pinned from reuse until the stream has come this far.
class PinnedHold {
 public:
  PinnedHold(c10::cuda::CUDAStream stream, bool capturing)
      : stream_(stream), capturing_(capturing) {}
  void add(void* data, void* context);
  void add(const PinnedRing& ring);

 private:
  StreamId stream_id() const { return {stream_.device_index(), stream_.id()}; }
  const SharedFence& fence();

  c10::cuda::CUDAStream stream_;
  bool capturing_;
  SharedFence fence_;  // One serves all of a call's memory.
};

void pin_storage(const c10::Storage& storage);
void unpin_storage(const c10::Storage& storage);
c10::DataPtr allocate_exactly_pinned(int64_t bytes);
// Gives a storage that has just been allocated pinned memory instead, with no rounding up if large.
void pin_new_storage(const c10::Storage& storage, bool may_round_up = false);
// Whether this thread has lately made and dropped two of that size. PyTorch's cache is then worth
// its rounding. We can have none of our own, since PyTorch would not tell it of its queued copies.
bool is_made_in_a_loop(const c10::Storage& storage);

// Finishes giving back what has been freed, and returns the bytes that blit still has pinned.
int64_t settle_pinned_memory();

}  // namespace blit::ops
