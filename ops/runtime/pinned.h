// Page-locked memory: telling it from pageable, pinning it, and keeping it while work is queued.
#pragma once

#include <c10/core/Storage.h>
#include <c10/cuda/CUDAStream.h>

#include <memory>

#include "csrc/link/runtime.h"

namespace blit::ops {

link::Site host_site(const c10::DataPtr& data, Span span);

// Keeps memory that PyTorch or blit pinned from reuse until the stream has come this far.
class PinnedHold {
 public:
  explicit PinnedHold(c10::cuda::CUDAStream stream) : stream_(stream) {}
  void add(void* data, void* context);

 private:
  c10::cuda::CUDAStream stream_;
  std::shared_ptr<CUevent_st> event_;  // One serves all of a call's tensors.
};

// Returns false if the storage was pinned already. With `watch`, its deleter unpins it. Shared
// memory is known by its own deleter, so its caller must watch it, and call unpin_address().
bool pin_storage(const c10::Storage& storage, bool watch);
void unpin_address(Address data);

c10::DataPtr allocate_exactly_pinned(int64_t bytes);

}  // namespace blit::ops
