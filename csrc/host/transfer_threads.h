// The host threads that fill and drain pinned rings.
//
// Work is offered, never assigned. Whoever is running claims its next part, the caller included, so
// nobody waits for a thread that is asleep or has lost its core, unless that thread is in the
// middle of a part. To make that rare, a thread gives way to other processes between parts: on a
// core that it shares, it then does little, and holds nobody up.
//
// A task is one thread's, such as the move of one chunk. It may open a loop, whose parts any thread
// can take. Loops go before tasks, and both in the order in which they came, which shares the
// threads fairly between callers that each keep a few tasks open.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "csrc/cpu/kernels.h"

namespace blit {

class TransferThreads {
  struct Offer;

 public:
  // Its destructor withdraws the work, or waits for it if it has begun.
  class Task {
   public:
    Task(TransferThreads& threads, std::function<void()> work);
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    ~Task();

    // Does the work if nobody has begun it, and otherwise helps. Throws what the work threw.
    void finish();

   private:
    TransferThreads& threads_;
    std::shared_ptr<Offer> offer_;
  };

  // While it lives, one thread fewer works. A caller in the background leaves that core to the
  // program, which is launching the kernels that the copy hides under. It may also ask that no more
  // than `most` work for it. Such requests add up.
  class SparedCores {
   public:
    explicit SparedCores(TransferThreads& threads, std::optional<int> most = {})
        : threads_(threads), most_(most.value_or(threads.count())) {
      threads_.allowed_ += most_;
      ++threads_.spared_;
    }
    SparedCores(const SparedCores&) = delete;
    SparedCores& operator=(const SparedCores&) = delete;
    ~SparedCores() {
      --threads_.spared_;
      threads_.allowed_ -= most_;
    }

   private:
    TransferThreads& threads_;
    int most_;
  };

  // What tasks have cost the thread that offered them.
  struct Effort {
    std::chrono::nanoseconds in_all{};
    std::chrono::nanoseconds on_own_parts{};
    int64_t own_parts = 0;  // Of the tasks' loops, which it has done itself,
    int64_t all_parts = 0;  // and which anyone has.
  };

  // This thread's, since it last asked.
  static Effort take_effort();

  // The count includes the caller. The others start when there is work for them.
  explicit TransferThreads(int count) : count_(count) {}
  TransferThreads(const TransferThreads&) = delete;
  TransferThreads& operator=(const TransferThreads&) = delete;
  ~TransferThreads();

  // The process's. It is never destroyed, so exit waits for nothing. A forked child gets a new one.
  static TransferThreads& shared();

  int count() const { return count_; }
  void set_count(int count) { count_ = count; }
  // How many may work just now.
  int working() const;

  void parallel_for(int64_t count, int64_t grain, const cpu::RangeBody& body);

 private:
  using Offers = std::deque<std::shared_ptr<Offer>>;

  void post(Offers& offers, const std::shared_ptr<Offer>& offer);
  std::shared_ptr<Offer> oldest(bool loops_only);
  void await(const Offer& offer, bool helps) noexcept;
  void wake_two() noexcept;
  void serve();
  bool sleep();

  std::atomic<int> count_;
  std::atomic<int> spared_ = 0;
  std::atomic<int> allowed_ = 0;  // By those that spare.

  std::atomic_flag offers_lock_;  // Held for nanoseconds, so sleeping on it would not pay.
  Offers loops_;
  Offers tasks_;
  std::atomic<bool> has_loops_ = false;
  std::atomic<bool> has_tasks_ = false;

  std::mutex mutex_;
  std::condition_variable alarm_;
  std::vector<std::thread> threads_;
  std::atomic<int> awake_ = 0;
  int asleep_ = 0;
  int wake_ups_ = 0;
  bool can_start_more_ = true;
  bool stopping_ = false;
};

}  // namespace blit
