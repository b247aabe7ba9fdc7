// The one owner of the memory that blit page-locks.
//
// The driver knows a locked range by its addresses alone. Were the memory freed first, a later
// tensor at those addresses would upload the old pages. So a range keeps its memory until it is
// unlocked, and is unlocked when its last holder lets go. A holder stands for one storage, of which
// several may lie over the same memory.
//
// Unlocking waits for the whole device. Memory that is blit's own is therefore left to a background
// thread. Other memory cannot be: whoever lent it may unmap it as soon as its storage has gone.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "csrc/core/layout.h"
#include "csrc/host/fence.h"

namespace blit {

// The driver. `device` is the GPU in whose context it acts.
class PageLocker {
 public:
  virtual ~PageLocker() = default;

  virtual void lock(Span span, int device) = 0;
  virtual void unlock(Span span, int device) noexcept = 0;
};

// Of memory that has been freed, but is not unlocked yet.
struct BacklogLimits {
  // Up to here it stays so: the driver can hold up other threads' calls while it unlocks.
  int64_t idle_bytes = 64 << 20;
  int64_t idle_ranges = 256;
  // Past these, pin() waits for the background thread.
  int64_t most_bytes = 256 << 20;
  int64_t most_ranges = 1024;
};

class PinnedRanges {
 public:
  using Holder = const void*;
  enum class Origin : uint8_t { Borrowed, Own };

  explicit PinnedRanges(PageLocker& locker, BacklogLimits limits = {})
      : locker_(locker), limits_(limits) {}
  PinnedRanges(const PinnedRanges&) = delete;
  PinnedRanges& operator=(const PinnedRanges&) = delete;
  ~PinnedRanges() { stop(); }

  // If one of the ranges covers the span, adds `holder()` to it. The caller keeps this and pin()
  // from running twice at once on the same memory.
  bool share(Span span, const std::function<Holder()>& holder);
  void pin(Holder holder, Span span, int device, SharedMemory memory, Origin origin);

  // The range at `data` is in use on `stream` until the fence. Other memory needs no fence made.
  void note_use(Address data, StreamId stream, const std::function<SharedFence()>& fence);

  // A forked child has the ranges but not their locks, so there the rest do nothing.
  bool pinned_in_this_process() const;

  // The holder's storage is giving its memory up.
  void release(Holder holder, Address data);
  // The storage stays, so this waits for the range's uses. With no holder it unpins, for all of
  // them, the range that begins at `data`.
  void unpin(Holder holder, Address data);

  // Unlocks all that has been freed, and returns the bytes that are still locked.
  int64_t settle();
  // Ends the background thread before the driver goes. What is freed later stays locked.
  void stop();

 private:
  struct Range {
    Span span;
    int device;
    SharedMemory memory;
    Origin origin;
    std::set<Holder> holders;  // None while it is being unlocked.
    std::map<StreamId, SharedFence> last_uses;
  };
  using Lock = std::unique_lock<std::mutex>;

  Range* range_at(Address data);
  void unlock_now(Lock& lock, Range& range);
  void unlock_later(Range& range);
  void work_off_backlog();
  bool backlog_exceeds(int64_t bytes, int64_t ranges) const;

  PageLocker& locker_;
  const BacklogLimits limits_;
  std::atomic<pid_t> process_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Address, Range> ranges_;  // By beginning.
  std::deque<Range> backlog_;
  int64_t backlog_bytes_ = 0;
  bool draining_ = false;
  bool stopped_ = false;
  std::thread background_;
};

}  // namespace blit
