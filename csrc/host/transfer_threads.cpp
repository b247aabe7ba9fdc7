#include "csrc/host/transfer_threads.h"

#include <pthread.h>

#include <cfenv>
#include <chrono>
#include <climits>
#include <utility>

#include "csrc/host/core_share.h"

namespace blit {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

// Waking a thread takes about as long as a MiB does, so it stays up for the next call of a loop.
constexpr microseconds kStayAwake{400};
constexpr microseconds kUsualPart{150};
constexpr microseconds kWaitingForDisk{3000};
constexpr int64_t kPartsPerThread = 2;

thread_local TransferThreads::Effort effort;
thread_local int64_t parts_offered = 0;  // By this thread, ever.

class Stopwatch {
 public:
  explicit Stopwatch(std::chrono::nanoseconds& sum) : sum_(sum) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { sum_ += Clock::now() - start_; }

 private:
  std::chrono::nanoseconds& sum_;
  Clock::time_point start_ = Clock::now();
};

class SpinLock {
 public:
  explicit SpinLock(std::atomic_flag& flag) : flag_(flag) {
    constexpr int kTriesBeforeYielding = 4000;
    for (int tries = 1; flag_.test() || flag_.test_and_set(std::memory_order_acquire); ++tries) {
      if (tries % kTriesBeforeYielding == 0) std::this_thread::yield();
    }
  }
  SpinLock(const SpinLock&) = delete;
  SpinLock& operator=(const SpinLock&) = delete;
  ~SpinLock() { flag_.clear(std::memory_order_release); }

 private:
  std::atomic_flag& flag_;
};

}  // namespace

struct TransferThreads::Offer {
  const std::function<void(int64_t part)> work;
  const int64_t parts;
  std::atomic<int64_t> claimed = 0;
  std::atomic<int64_t> done = 0;
  std::atomic<int64_t> inner_parts = 0;  // Of the loops that it has opened.
  std::atomic_flag failed{};
  std::exception_ptr error{};

  Offer(std::function<void(int64_t)> work, int64_t parts) : work(std::move(work)), parts(parts) {}

  bool is_open() const { return claimed < parts; }

  bool do_a_part() noexcept {
    const int64_t part = claimed++;
    if (part >= parts) return false;
    const int64_t offered = parts_offered;
    try {
      work(part);
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
    if (parts_offered != offered) inner_parts += parts_offered - offered;
    ++done;
    return true;
  }

  bool do_a_counted_part() noexcept {
    const Stopwatch own(effort.on_own_parts);
    const bool has_done = do_a_part();
    effort.own_parts += has_done ? 1 : 0;
    return has_done;
  }

  // The offer may die on any thread, but its error only on the caller's.
  void rethrow() {
    if (error) std::rethrow_exception(std::exchange(error, nullptr));
  }
};

TransferThreads::Task::Task(TransferThreads& threads, std::function<void()> work)
    : threads_(threads),
      offer_(std::make_shared<Offer>([work = std::move(work)](int64_t) { work(); }, 1)) {
  const Stopwatch all(effort.in_all);
  threads_.post(threads_.tasks_, offer_);
}

TransferThreads::Task::~Task() {
  if (offer_->claimed++ > 0) threads_.await(*offer_, false);
}

void TransferThreads::Task::finish() {
  const Stopwatch all(effort.in_all);
  if (!offer_->do_a_part()) threads_.await(*offer_, true);
  effort.all_parts += offer_->inner_parts.exchange(0);
  offer_->rethrow();
}

TransferThreads::Effort TransferThreads::take_effort() { return std::exchange(effort, {}); }

TransferThreads::~TransferThreads() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  alarm_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

TransferThreads& TransferThreads::shared() {
  static TransferThreads* threads = [] {
    auto* const first = new TransferThreads(default_transfer_threads());
    // The parent's threads are gone, and may have held its locks.
    pthread_atfork(nullptr, nullptr, [] { threads = new TransferThreads(threads->count()); });
    return first;
  }();
  return *threads;
}

int TransferThreads::working() const {
  const int allowed = allowed_;
  return std::max(std::min(count_ - spared_, allowed > 0 ? allowed : INT_MAX), 1);
}

void TransferThreads::parallel_for(int64_t count, int64_t grain, const cpu::RangeBody& body) {
  const int64_t parts = std::min(count / std::max<int64_t>(grain, 1), working() * kPartsPerThread);
  if (parts <= 1 || count_ == 1) return body(0, count);
  const auto start_of = [&](int64_t part) {
    return count / parts * part + std::min(part, count % parts);
  };
  const auto loop = std::make_shared<Offer>(
      [&](int64_t part) { body(start_of(part), start_of(part + 1)); }, parts);
  parts_offered += parts;
  post(loops_, loop);
  while (loop->do_a_counted_part()) {
  }
  await(*loop, false);
  loop->rethrow();
}

void TransferThreads::post(Offers& offers, const std::shared_ptr<Offer>& offer) {
  if (count_ == 1) return;
  {
    const SpinLock lock(offers_lock_);
    while (!offers.empty() && !offers.front()->is_open()) offers.pop_front();
    offers.push_back(offer);
    (&offers == &loops_ ? has_loops_ : has_tasks_) = true;
  }
  wake_two();
}

std::shared_ptr<TransferThreads::Offer> TransferThreads::oldest(bool loops_only) {
  if (!has_loops_ && (loops_only || !has_tasks_)) return nullptr;
  const SpinLock lock(offers_lock_);
  while (!loops_.empty() && !loops_.front()->is_open()) loops_.pop_front();
  if (!loops_.empty()) return loops_.front();
  has_loops_ = false;
  if (loops_only || tasks_.empty()) return nullptr;
  // Only one thread can have it, and it is the caller's to do if this one does not get round to it.
  std::shared_ptr<Offer> task = std::move(tasks_.front());
  tasks_.pop_front();
  has_tasks_ = !tasks_.empty();
  return task;
}

// Others are waiting for this thread, so it keeps its core for as long as a part should take.
void TransferThreads::await(const Offer& offer, bool helps) noexcept {
  for (Clock::time_point idle_since = Clock::now(); offer.done < offer.parts;) {
    const std::shared_ptr<Offer> loop = helps ? oldest(true) : nullptr;
    if (loop && loop->do_a_counted_part()) idle_since = Clock::now();
    const Clock::duration waited = Clock::now() - idle_since;
    if (waited > kWaitingForDisk) {
      std::this_thread::sleep_for(microseconds(50));
    } else if (waited > kUsualPart) {
      std::this_thread::yield();
    }
  }
}

// Each that wakes and finds work wakes two more, so the caller pays for few.
void TransferThreads::wake_two() noexcept {
  for (int i = 0; i < 2 && awake_ + 1 < working(); ++i) {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || stopping_ || awake_ + 1 >= working()) return;
    if (asleep_ > 0) {
      --asleep_;
      ++wake_ups_;
      ++awake_;
      lock.unlock();
      alarm_.notify_one();
    } else if (can_start_more_) {
      try {
        threads_.emplace_back([this] { serve(); });
        ++awake_;
        pthread_setname_np(threads_.back().native_handle(), "blit-transfer");
        const cpu_set_t cores = process_cores();  // The thread that starts it may be bound to one.
        pthread_setaffinity_np(threads_.back().native_handle(), sizeof(cores), &cores);
      } catch (const std::exception&) {
        can_start_more_ = false;  // The process has as many as it may. Fewer are only slower.
      }
    }
  }
}

void TransferThreads::serve() {
  std::fesetenv(FE_DFL_ENV);  // The thread that started it may have been flushing subnormals.
  do {
    for (Clock::time_point idle_since = Clock::now();
         awake_ < working() && Clock::now() - idle_since < kStayAwake; std::this_thread::yield()) {
      const std::shared_ptr<Offer> offer = oldest(false);
      if (!offer) continue;
      wake_two();
      while (offer->do_a_part() && offer->is_open()) std::this_thread::yield();
      idle_since = Clock::now();
    }
  } while (sleep());
}

bool TransferThreads::sleep() {
  std::unique_lock lock(mutex_);
  --awake_;
  ++asleep_;
  alarm_.wait(lock, [this] { return wake_ups_ > 0 || stopping_; });
  --wake_ups_;
  return !stopping_;
}

}  // namespace blit
