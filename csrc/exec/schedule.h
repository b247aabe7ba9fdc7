// When each stage takes each chunk, and what it waits for first.
//
// The caller goes round by round. In each it gives every stage its next chunk: a GPU's as steps on
// a stream, and the host's as a task for the transfer threads. Only the caller can wait for such a
// task, or make one wait for a GPU, so at those two borders the later stage runs some rounds
// behind, and what it waits for has mostly happened by then.
#pragma once

#include "csrc/exec/executor.h"
#include "csrc/host/transfer_threads.h"

namespace blit {

constexpr int kOrderingEvent = 0;  // The executor's own. A Schedule's come after it.

class Schedule {
 public:
  Schedule(const Executor& executor, std::span<const Stage> stages, int64_t chunks, int slots);

  // The host's stages are done when it returns, and when the Schedule has gone after an exception.
  void issue();

 private:
  using Task = std::optional<TransferThreads::Task>;

  int index_of(int stage, int64_t chunk) const { return stage * slots_ + chunk % slots_; }
  void await(int stage, int64_t chunk, Queue waiter);
  void issue(int stage, int64_t chunk);
  void start(Task& task, std::function<void()> work);
  void prepare(const Stage& stage, int64_t chunk);

  Runtime& runtime_;
  std::span<const Stage> stages_;
  int64_t chunks_;
  int slots_;
  std::vector<Task> tasks_;      // By stage and slot, as the events are.
  std::vector<Task> preparing_;  // For the next chunks, of the one stage that may need it.
};

}  // namespace blit
