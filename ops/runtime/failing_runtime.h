// A Runtime that wraps another, to test what a failure leaves behind.
#pragma once

#include <c10/util/Exception.h>

#include "csrc/exec/runtime.h"

namespace blit::ops {

// This thread's n-th GPU step or allocation from now fails, as if memory had run out.
struct Countdown {
  int64_t steps = 0;
  int64_t allocations = 0;

  bool is_running() const { return steps != 0 || allocations != 0; }
};

class FailingRuntime final : public Runtime {
 public:
  static inline thread_local Countdown countdown;

  explicit FailingRuntime(Runtime& real) : real_(real) {}

  void run(Queue queue, const Plan& plan, bool streaming) override {
    step(queue).run(queue, plan, streaming);
  }
  void run(Queue queue, const Job& job) override { step(queue).run(queue, job); }
  void transfer(Queue queue, const Dma& dma) override { step(queue).transfer(queue, dma); }
  void write(Queue queue, Address dst, Address src, int64_t bytes) override {
    step(queue).write(queue, dst, src, bytes);
  }
  Address allocate(Site site, int64_t bytes) override {
    return (site.memory == Memory::Pageable ? real_ : allocation()).allocate(site, bytes);
  }
  std::optional<Staging> allocate_ring(int64_t bytes) override {
    return allocation().allocate_ring(bytes);
  }

  void record(Queue queue, int event_id) override { real_.record(queue, event_id); }
  void wait(Queue queue, Event event) override { real_.wait(queue, event); }
  void synchronize(Queue queue) override { real_.synchronize(queue); }
  void release(Address scratch) override { real_.release(scratch); }
  TransferThreads* transfer_threads() override { return real_.transfer_threads(); }
  bool is_in_background() const override { return real_.is_in_background(); }
  PeerAccess peer_access(int device, int other) override {
    return real_.peer_access(device, other);
  }
  bool reaches(int device, Address address) override { return real_.reaches(device, address); }
  bool can_spare_a_kernel(int device) override { return real_.can_spare_a_kernel(device); }
  bool capturing(int device) override { return real_.capturing(device); }
  bool reads_pageable_memory(int device) override { return real_.reads_pageable_memory(device); }

 private:
  Runtime& after_counting(int64_t& left) {
    TORCH_CHECK_WITH(OutOfMemoryError, left == 0 || --left > 0, "blit: injected failure");
    return real_;
  }
  Runtime& step(Queue queue) { return queue.on_host() ? real_ : after_counting(countdown.steps); }
  Runtime& allocation() {
    after_counting(countdown.steps);
    return after_counting(countdown.allocations);
  }

  Runtime& real_;
};

}  // namespace blit::ops
