// The pinned memory of all the process's rings, which is bounded however many threads call.
//
// Its allocator caches what is freed, by powers of two, and never unpins it. So the bound is on the
// slabs of each size that are ever held at once: three of the largest, and one of each other size.
// Rings share those slabs.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "csrc/core/site.h"
#include "csrc/host/fence.h"

namespace blit {

struct PinnedRing {
  Staging place;
  SharedMemory memory;
};

class RingPool {
 public:
  using Allocate = std::function<PinnedRing(int64_t bytes)>;

  // It holds less than four times the largest slab, a power of two, and must outlive its rings.
  explicit RingPool(int64_t largest_slab_bytes) : largest_slab_bytes_(largest_slab_bytes) {}

  // None if there is no room. It waits for no other ring.
  std::optional<PinnedRing> take(int64_t bytes, const Allocate& allocate);

 private:
  struct Slab {
    PinnedRing whole;
    std::map<Address, Address> taken;  // From each ring's beginning to its end.

    std::optional<Address> room_for(int64_t bytes) const;
  };
  using Slabs = std::list<Slab>;

  std::optional<int64_t> next_slab_bytes(int64_t bytes) const;
  void give_back(Slabs::iterator slab, Address ring);

  const int64_t largest_slab_bytes_;
  std::mutex mutex_;
  Slabs slabs_;  // None is empty.
};

}  // namespace blit
