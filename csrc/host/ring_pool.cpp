#include "csrc/host/ring_pool.h"

#include <algorithm>
#include <bit>

namespace blit {

std::optional<Address> RingPool::Slab::room_for(int64_t bytes) const {
  Address begin = whole.place.span.begin;
  for (const auto& [next, end] : taken) {
    if (next - begin >= bytes) break;
    begin = end;
  }
  return whole.place.span.end - begin >= bytes ? std::optional(begin) : std::nullopt;
}

std::optional<int64_t> RingPool::next_slab_bytes(int64_t bytes) const {
  constexpr int kLargestSlabs = 3;
  const auto bytes_of = [](const Slab& slab) { return slab.whole.place.span.bytes(); };
  for (auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
       size <= largest_slab_bytes_; size *= 2) {
    const int allowed = size == largest_slab_bytes_ ? kLargestSlabs : 1;
    if (std::ranges::count(slabs_, size, bytes_of) < allowed) return size;
  }
  return std::nullopt;
}

std::optional<PinnedRing> RingPool::take(int64_t bytes, const Allocate& allocate) {
  constexpr int64_t kAlignment = 512;
  bytes = round_up(bytes, kAlignment);
  std::unique_lock lock(mutex_);
  auto slab = std::find_if(slabs_.begin(), slabs_.end(),
                           [&](const Slab& held) { return held.room_for(bytes).has_value(); });
  if (slab == slabs_.end()) {
    const std::optional<int64_t> slab_bytes = next_slab_bytes(bytes);
    if (!slab_bytes) return std::nullopt;
    slab = slabs_.insert(slab, {allocate(*slab_bytes), {}});
  }
  const Address begin = slab->room_for(bytes).value();
  slab->taken[begin] = begin + bytes;
  lock.unlock();
  return PinnedRing{{slab->whole.place.site, {begin, begin + bytes}},
                    {pointer_at(begin), [this, slab, begin](void*) { give_back(slab, begin); }}};
}

void RingPool::give_back(Slabs::iterator slab, Address ring) {
  const std::lock_guard lock(mutex_);
  slab->taken.erase(ring);
  if (slab->taken.empty()) slabs_.erase(slab);
}

}  // namespace blit
