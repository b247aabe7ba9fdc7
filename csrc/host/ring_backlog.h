// The pinned rings of calls that have returned while their transfers are still queued. A host that
// runs ahead of its GPU would otherwise take a new ring for every call.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "csrc/host/ring_pool.h"

namespace blit {

class RingBacklog {
 public:
  explicit RingBacklog(int64_t most_bytes) : most_bytes_(most_bytes) {}

  // Keeps the ring until the stream has passed the fence, and a later call notices.
  void keep(PinnedRing ring, StreamId stream, SharedFence fence);

  // Frees the rings that are finished, and waits for more until `bytes` fit under the limit. It
  // waits only for the streams that `may_wait_for` allows, since another may be held up for long by
  // work that is nothing to the caller. So each stream can go over the limit by one call's rings.
  void make_room(int64_t bytes, const std::function<bool(StreamId)>& may_wait_for);

 private:
  struct Kept {
    PinnedRing ring;
    SharedFence fence;
  };

  void free_finished();

  const int64_t most_bytes_;
  std::mutex mutex_;
  std::map<StreamId, std::deque<Kept>> rings_;  // The oldest first, and no queue is empty.
  int64_t bytes_ = 0;
};

}  // namespace blit
