#include "csrc/host/ring_backlog.h"

#include <algorithm>

namespace blit {

void RingBacklog::keep(PinnedRing ring, StreamId stream, SharedFence fence) {
  const std::lock_guard lock(mutex_);
  bytes_ += ring.place.span.bytes();
  rings_[stream].push_back({std::move(ring), std::move(fence)});
}

void RingBacklog::make_room(int64_t bytes, const std::function<bool(StreamId)>& may_wait_for) {
  while (true) {
    std::unique_lock lock(mutex_);
    free_finished();
    if (bytes_ + bytes <= most_bytes_) return;
    const auto own = std::find_if(rings_.begin(), rings_.end(),
                                  [&](const auto& queue) { return may_wait_for(queue.first); });
    if (own == rings_.end()) return;
    const SharedFence oldest = own->second.front().fence;
    lock.unlock();
    oldest->wait();
  }
}

void RingBacklog::free_finished() {
  for (auto& [stream, queue] : rings_) {
    for (; !queue.empty() && queue.front().fence->passed(); queue.pop_front())
      bytes_ -= queue.front().ring.place.span.bytes();
  }
  std::erase_if(rings_, [](const auto& queue) { return queue.second.empty(); });
}

}  // namespace blit
