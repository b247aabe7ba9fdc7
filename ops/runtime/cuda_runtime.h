#pragma once

#include <c10/util/SmallVector.h>

#include <span>

#include "csrc/host/ring_backlog.h"
#include "ops/runtime/host_runtime.h"

struct CUstream_st;

namespace blit::ops {

// The Runtime of one call, on PyTorch's current streams and caching allocators.
class CudaRuntime final : public HostRuntime {
 public:
  CudaRuntime() = default;
  CudaRuntime(const CudaRuntime&) = delete;
  CudaRuntime& operator=(const CudaRuntime&) = delete;
  ~CudaRuntime() override;

  void run(Queue queue, const Plan& plan, bool streaming) override;
  void run(Queue queue, const Job& job) override;
  void transfer(Queue queue, const Dma& dma) override;
  void transfer_all(Queue queue, std::span<const Dma> dmas) override;
  void write(Queue queue, Address dst, Address src, int64_t bytes) override;
  void record(Queue queue, int event_id) override;
  void wait(Queue queue, Event event) override;
  void synchronize(Queue queue) override;
  Address allocate(Site site, int64_t bytes) override;
  std::optional<Staging> allocate_ring(int64_t bytes) override;
  void release(Address scratch) override;
  PeerAccess peer_access(int device, int other) override;
  bool reaches(int device, Address address) override;
  bool can_spare_a_kernel(int device) override;
  bool capturing(int device) override;
  bool reads_pageable_memory(int device) override;
  Site use_host_memory(const c10::Storage& storage, Span span, int device) override;

 private:
  struct PinnedUse {
    void* data;
    void* context;
  };

  void hold_for_queued_work(std::span<const PinnedUse> uses,
                            std::span<const PinnedRing> rings) noexcept;
  CUstream_st* busy_stream(Queue queue);

  c10::SmallVector<int, 2> busy_devices_;  // Given work that the host has not seen finish.
  c10::SmallVector<PinnedUse, 2> pinned_;
  std::vector<PinnedRing> rings_;
};

}  // namespace blit::ops
