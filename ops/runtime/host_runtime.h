#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Storage.h>

#include <vector>

#include "csrc/exec/runtime.h"

namespace blit::ops {

// A call that takes the place of one of PyTorch's must leave behind only what that would have.
struct StandIn {
  // OpenMP's threads do not survive a fork, and a child hangs if it needs them again. So they may
  // be used only where PyTorch's own kernel would use them.
  bool may_use_openmp = false;
};

// The CPU's half of the Runtime, on PyTorch's allocator and, unless it feeds a GPU, its threads. A
// build without CUDA has no other, and its checks let no GPU step get this far.
class HostRuntime : public Runtime {
 public:
  void stand_in(StandIn how) { stand_in_ = how; }
  void go_to_background() { in_background_ = true; }

  void run(Queue queue, const Plan& plan, bool streaming) override;
  void run(Queue queue, const Job& job) override;
  void transfer(Queue queue, const Dma& dma) override;
  void write(Queue queue, Address dst, Address src, int64_t bytes) override;
  void record(Queue queue, int event_id) override;
  void wait(Queue queue, Event event) override;
  void synchronize(Queue queue) override;
  Address allocate(Site site, int64_t bytes) override;
  void release(Address scratch) override;
  TransferThreads* transfer_threads() override;
  bool is_in_background() const override { return in_background_; }
  PeerAccess peer_access(int device, int other) override;
  bool reaches(int device, Address address) override;
  bool can_spare_a_kernel(int device) override;
  bool capturing(int device) override;
  bool reads_pageable_memory(int device) override;

  // What kind of memory the span is, for a call in which that GPU takes part. Pinned memory is then
  // kept from reuse until the call's work is done.
  virtual Site use_host_memory(const c10::Storage& storage, Span span, int device);

 protected:
  Address keep(c10::DataPtr scratch);
  bool stands_in() const { return stand_in_.has_value(); }

 private:
  cpu::ParallelFor threads_for(Queue queue) const;

  std::optional<StandIn> stand_in_;
  bool in_background_ = false;
  std::vector<c10::DataPtr> scratch_;
};

}  // namespace blit::ops
