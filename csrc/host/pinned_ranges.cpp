#include "csrc/host/pinned_ranges.h"

#include <unistd.h>

namespace blit {
namespace {

void wait_for(const std::map<StreamId, SharedFence>& uses) {
  for (const auto& [stream, fence] : uses) fence->wait();
}

}  // namespace

PinnedRanges::Range* PinnedRanges::range_at(Address data) {
  auto found = ranges_.upper_bound(data);
  if (found == ranges_.begin() || (--found)->second.span.end <= data) return nullptr;
  return &found->second;
}

bool PinnedRanges::share(Span span, const std::function<Holder()>& holder) {
  Lock lock(mutex_);
  Range* range = nullptr;
  // One that is being unlocked would still pass for pinned with the driver.
  changed_.wait(lock, [&] {
    range = range_at(span.begin);
    return range == nullptr || !range->holders.empty();
  });
  if (range == nullptr || range->span.end < span.end) return false;
  range->holders.insert(holder());
  return true;
}

void PinnedRanges::pin(Holder holder, Span span, int device, SharedMemory memory, Origin origin) {
  Lock lock(mutex_);
  changed_.wait(
      lock, [&] { return stopped_ || !backlog_exceeds(limits_.most_bytes, limits_.most_ranges); });
  // Here, and not in release(), which runs in destructors and so cannot report a failure.
  if (origin == Origin::Own && !stopped_ && !background_.joinable())
    background_ = std::thread([this] { work_off_backlog(); });
  process_ = getpid();
  lock.unlock();
  locker_.lock(span, device);
  lock.lock();
  ranges_.emplace(span.begin, Range{span, device, std::move(memory), origin, {holder}, {}});
}

void PinnedRanges::note_use(Address data, StreamId stream,
                            const std::function<SharedFence()>& fence) {
  const Lock lock(mutex_);
  Range* range = range_at(data);
  if (range != nullptr && !range->holders.empty())
    range->last_uses.insert_or_assign(stream, fence());
}

bool PinnedRanges::pinned_in_this_process() const { return process_ == getpid(); }

void PinnedRanges::release(Holder holder, Address data) {
  if (!pinned_in_this_process()) return;
  Lock lock(mutex_);
  Range* range = range_at(data);
  if (range == nullptr || range->holders.erase(holder) == 0 || !range->holders.empty()) return;
  range->origin == Origin::Own ? unlock_later(*range) : unlock_now(lock, *range);
}

void PinnedRanges::unpin(Holder holder, Address data) {
  if (!pinned_in_this_process()) return;
  Lock lock(mutex_);
  Range* range = range_at(data);
  if (range == nullptr || range->holders.empty()) return;
  if (holder == nullptr && range->span.begin == data) range->holders.clear();
  range->holders.erase(holder);
  if (range->holders.empty()) return unlock_now(lock, *range);
  const std::map<StreamId, SharedFence> uses = range->last_uses;
  lock.unlock();
  wait_for(uses);
}

// A range with no holders is left alone by other threads, so it can be read outside the mutex.
void PinnedRanges::unlock_now(Lock& lock, Range& range) {
  lock.unlock();
  wait_for(range.last_uses);
  locker_.unlock(range.span, range.device);
  lock.lock();
  const auto finished = ranges_.extract(range.span.begin);
  changed_.notify_all();
  lock.unlock();  // Before the memory goes: its deleter may run any code, even Python's.
}

void PinnedRanges::unlock_later(Range& range) {
  const Span span = range.span;
  backlog_.push_back(std::move(range));
  ranges_.erase(span.begin);
  backlog_bytes_ += span.bytes();
  if (!backlog_exceeds(limits_.idle_bytes, limits_.idle_ranges)) return;
  draining_ = true;
  changed_.notify_all();
}

bool PinnedRanges::backlog_exceeds(int64_t bytes, int64_t ranges) const {
  return backlog_bytes_ > bytes || std::ssize(backlog_) > ranges;
}

void PinnedRanges::work_off_backlog() {
  Lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopped_ || draining_; });
    if (stopped_) return;
    Range& range = backlog_.front();  // It counts against the limits until its memory has gone.
    lock.unlock();
    wait_for(range.last_uses);
    locker_.unlock(range.span, range.device);
    range.last_uses.clear();
    range.memory.reset();
    lock.lock();
    backlog_bytes_ -= range.span.bytes();
    backlog_.pop_front();
    draining_ = !backlog_.empty();
    changed_.notify_all();
  }
}

int64_t PinnedRanges::settle() {
  if (!pinned_in_this_process()) return 0;
  Lock lock(mutex_);
  draining_ = !backlog_.empty();
  changed_.notify_all();
  changed_.wait(lock, [&] { return stopped_ || !draining_; });
  int64_t bytes = backlog_bytes_;
  for (const auto& [begin, range] : ranges_) bytes += range.span.bytes();
  return bytes;
}

void PinnedRanges::stop() {
  if (!pinned_in_this_process()) return;
  Lock lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
  lock.unlock();
  if (background_.joinable()) background_.join();
}

}  // namespace blit
