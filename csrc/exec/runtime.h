// The steps that a route is made of, and the machine that carries them out. ops/ implements it
// with PyTorch's streams and allocators, explain() prints the steps, and the tests shuffle them.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "csrc/core/plan.h"
#include "csrc/core/site.h"
#include "csrc/cpu/kernels.h"

namespace blit {

namespace cuda {
struct Launcher;
}  // namespace cuda

// The caller's current stream, or one of two that carry transfers beside it. On the host, those
// two stand for the transfer threads.
enum class StreamRole : uint8_t { Current, In, Out };

// Steps on one queue run in order. Those of the host are done when they return.
struct Queue {
  int device = kHost;
  StreamRole role = StreamRole::Current;

  bool on_host() const { return device == kHost; }
  bool operator==(const Queue&) const = default;
};

struct Event {
  int device;
  int id;  // Recording an id again does not affect the waits that were issued before.
};

// A copy by the driver, of `rows` runs.
struct Dma {
  Address dst;
  Address src;
  int dst_device;
  int src_device;
  int64_t row_bytes;
  int64_t rows = 1;
  int64_t dst_pitch = 0;
  int64_t src_pitch = 0;
};

// Work that no Plan describes. It has the function for the kind of queue that it is given to.
struct Job {
  const char* name;
  int64_t launches;
  std::function<void(const cuda::Launcher&)> on_gpu;
  std::function<void(cpu::ParallelFor)> on_host;
};

// `launch` is a generic lambda, so that a build without CUDA never refers to the kernels.
template <class Launch>
Job gpu_job(const char* name, int64_t launches, [[maybe_unused]] const Launch& launch) {
#ifdef BLIT_WITH_CUDA
  return {name, launches, launch, {}};
#else
  return {name, launches, {}, {}};
#endif
}

inline Job host_job(const char* name, std::function<void(cpu::ParallelFor)> work) {
  return {name, 0, {}, std::move(work)};
}

enum class PeerAccess : uint8_t {
  Direct,
  ByDriver,  // For memory that only its own GPU has mapped, which a kernel on the other cannot use.
  None,
  Faulty,  // Claimed, but it loses data, so the driver's own peer copies are unsafe too.
};

class TransferThreads;

class Runtime {
 public:
  virtual ~Runtime() = default;

  // `streaming` asks the host to store past its caches.
  virtual void run(Queue queue, const Plan& plan, bool streaming) = 0;
  virtual void run(Queue queue, const Job& job) = 0;
  virtual void transfer(Queue queue, const Dma& dma) = 0;
  // Flat ones between the host and one GPU, which may run in any order.
  virtual void transfer_all(Queue queue, std::span<const Dma> dmas) {
    for (const Dma& dma : dmas) transfer(queue, dma);
  }
  // Uploads host bytes that it reads before it returns, with no wait and no scratch.
  virtual void write(Queue queue, Address dst, Address src, int64_t bytes) = 0;
  virtual void record(Queue queue, int event_id) = 0;
  virtual void wait(Queue queue, Event event) = 0;
  virtual void synchronize(Queue queue) = 0;  // The host waits for it.

  // Scratch that stays valid for all that the current streams have queued when the call ends.
  virtual Address allocate(Site site, int64_t bytes) = 0;
  // Pinned scratch that is not to pile up, so this may wait for the rings of the stream's earlier
  // calls. None if other streams have all that there is.
  virtual std::optional<Staging> allocate_ring(int64_t bytes) {
    const Site site{kHost, Memory::Pinned};
    const Address ring = allocate(site, bytes);
    return Staging{site, {ring, ring + bytes}};
  }
  // Gives a ring back, or other scratch early unless it is pinned. It stays valid for what the
  // current streams have queued by now.
  virtual void release(Address scratch) = 0;

  // From which the executor may call run() for the host's side queues. With none it stays on this
  // thread.
  virtual TransferThreads* transfer_threads() { return nullptr; }

  // Whether the current streams are the background's own, which carry nothing but its copies.
  virtual bool is_in_background() const { return false; }

  virtual PeerAccess peer_access(int device, int other) = 0;
  // Whether a kernel on that GPU, which has peer access, may use this memory of another.
  virtual bool reaches(int device, Address address) = 0;
  // Whether a kernel would start now, and not wait for other work to leave it room. It is a guess.
  virtual bool can_spare_a_kernel(int device) = 0;
  virtual bool capturing(int device) = 0;
  // Whether a transfer may still be reading a pageable source when it has returned. For other GPUs
  // the driver has copied the source aside by then.
  virtual bool reads_pageable_memory(int device) = 0;

  // Names the route that the next steps belong to.
  virtual void announce(const char* /*route*/) {}
};

}  // namespace blit
