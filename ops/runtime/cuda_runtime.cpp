#include "ops/runtime/cuda_runtime.h"

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/cuda/PeerToPeerAccess.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <map>
#include <mutex>

#include "csrc/cuda/kernels.h"
#include "csrc/routes/peer_probe.h"
#include "ops/runtime/driver.h"
#include "ops/runtime/pinned.h"
#include "ops/runtime/settings.h"
#include "ops/runtime/streams.h"

namespace blit::ops {
namespace {

using c10::cuda::CUDAGuard;

// An allocation that fails empties PyTorch's cache, and is counted and told to observers.
bool surely_has_room(c10::DeviceIndex device, int64_t bytes) {
  namespace allocator = c10::cuda::CUDACachingAllocator;
  constexpr int64_t kRoundingBytes = 40 << 20;  // Two of the pieces in which it maps memory.
  size_t free = 0;
  size_t total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  const auto allowed =
      static_cast<int64_t>(allocator::getMemoryFraction(device) * static_cast<double>(total));
  const int64_t reserved = allocator::getDeviceStats(device).reserved_bytes.front().current;
  return bytes + kRoundingBytes <= std::min(static_cast<int64_t>(free), allowed - reserved);
}

bool claims_peer_access(int device, int other) {
  return at::cuda::get_p2p_access(index_of(device), index_of(other)) &&
         at::cuda::get_p2p_access(index_of(other), index_of(device));
}

cudaMemcpyKind kind_of(const Dma& dma) {
  if (dma.src_device == kHost) return cudaMemcpyHostToDevice;
  return dma.dst_device == kHost ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
}

}  // namespace

CudaRuntime::~CudaRuntime() {
  if (!pinned_.empty()) hold_for_queued_work({pinned_.data(), pinned_.size()}, {});
}

// Side streams have rejoined the current ones by now, so those speak for all of the call's work.
// GPU scratch needs nothing like this, as it was allocated on them.
void CudaRuntime::hold_for_queued_work(std::span<const PinnedUse> uses,
                                       std::span<const PinnedRing> rings) noexcept {
  try {
    for (const int device : busy_devices_) {
      PinnedHold hold(current_stream(device), capturing(device));
      for (const PinnedUse& use : uses) hold.add(use.data, use.context);
      for (const PinnedRing& ring : rings) hold.add(ring);
    }
  } catch (const std::exception& error) {
    TORCH_WARN("blit: could not keep pinned memory for queued work: ", error.what());
  }
}

cudaStream_t CudaRuntime::busy_stream(Queue queue) {
  if (std::find(busy_devices_.begin(), busy_devices_.end(), queue.device) == busy_devices_.end()) {
    busy_devices_.push_back(queue.device);
  }
  return stream_of(queue);
}

void CudaRuntime::run(Queue queue, const Plan& plan, bool streaming) {
  if (queue.on_host()) return HostRuntime::run(queue, plan, streaming);
  const CUDAGuard guard(index_of(queue.device));
  cuda::run(plan, {busy_stream(queue), settings().cuda});
}

void CudaRuntime::run(Queue queue, const Job& job) {
  if (queue.on_host()) return HostRuntime::run(queue, job);
  const CUDAGuard guard(index_of(queue.device));
  job.on_gpu({busy_stream(queue), settings().cuda});
}

void CudaRuntime::transfer(Queue queue, const Dma& dma) {
  const CUDAGuard guard(index_of(queue.device));
  cudaStream_t stream = busy_stream(queue);
  void* dst = pointer_at(dma.dst);
  const void* src = pointer_at(dma.src);
  if (dma.rows > 1) {
    C10_CUDA_CHECK(cudaMemcpy2DAsync(dst, dma.dst_pitch, src, dma.src_pitch, dma.row_bytes,
                                     dma.rows, kind_of(dma), stream));
  } else if (kind_of(dma) == cudaMemcpyDeviceToDevice && dma.dst_device != dma.src_device) {
    // The allocator knows which call its kind of memory needs.
    C10_CUDA_CHECK(c10::cuda::CUDACachingAllocator::memcpyAsync(
        dst, index_of(dma.dst_device), src, index_of(dma.src_device), dma.row_bytes, stream,
        claims_peer_access(dma.src_device, dma.dst_device)));
  } else {
    C10_CUDA_CHECK(cudaMemcpyAsync(dst, src, dma.row_bytes, kind_of(dma), stream));
  }
}

void CudaRuntime::transfer_all(Queue queue, std::span<const Dma> dmas) {
  const CUDAGuard guard(index_of(queue.device));
  if (!transfer_as_batch(dmas, busy_stream(queue))) Runtime::transfer_all(queue, dmas);
}

void CudaRuntime::write(Queue queue, Address dst, Address src, int64_t bytes) {
  const CUDAGuard guard(index_of(queue.device));
  cuda::write_bytes(dst, pointer_at(src), bytes, {busy_stream(queue), settings().cuda});
}

void CudaRuntime::record(Queue queue, int event_id) {
  const CUDAGuard guard(index_of(queue.device));
  record_event({queue.device, event_id}, stream_of(queue));
}

// A stream that the host has seen finish is busy again once a side stream rejoins it.
void CudaRuntime::wait(Queue queue, Event event) {
  const CUDAGuard guard(index_of(queue.on_host() ? event.device : queue.device));
  queue.on_host() ? await_event(event) : await_event(event, busy_stream(queue));
}

void CudaRuntime::synchronize(Queue queue) {
  const CUDAGuard guard(index_of(queue.device));
  c10::cuda::stream_synchronize(stream_of(queue));
  if (queue.role != StreamRole::Current) return;
  busy_devices_.erase(std::remove(busy_devices_.begin(), busy_devices_.end(), queue.device),
                      busy_devices_.end());
}

Address CudaRuntime::allocate(Site site, int64_t bytes) {
  if (site.memory == Memory::Pageable) return HostRuntime::allocate(site, bytes);
  if (site.on_host()) {
    c10::DataPtr scratch = at::getHostAllocator(at::kCUDA)->allocate(bytes);
    pinned_.push_back({scratch.get(), scratch.get_context()});
    return keep(std::move(scratch));
  }
  const c10::cuda::CUDAStreamGuard guard(current_stream(site.device));
  if (stands_in() && !surely_has_room(index_of(site.device), bytes)) throw std::bad_alloc();
  return keep(c10::cuda::CUDACachingAllocator::get()->allocate(bytes));
}

std::optional<Staging> CudaRuntime::allocate_ring(int64_t bytes) {
  if (std::optional<PinnedRing> ring = allocate_pinned_ring(bytes))
    return rings_.emplace_back(std::move(*ring)).place;
  if (stands_in()) throw std::bad_alloc();  // PyTorch's own way is quicker than ours without.
  return std::nullopt;
}

void CudaRuntime::release(Address scratch) {
  const auto begin_of = [](const PinnedRing& ring) { return ring.place.span.begin; };
  if (const auto ring = std::ranges::find(rings_, scratch, begin_of); ring != rings_.end()) {
    hold_for_queued_work({}, {ring, 1});
    rings_.erase(ring);
  }
  HostRuntime::release(scratch);
}

PeerAccess CudaRuntime::peer_access(int device, int other) {
  if (settings().peer_access == 0) return PeerAccess::None;
  static std::mutex mutex;
  static std::map<std::pair<int, int>, PeerAccess> known;
  const std::pair<int, int> pair = std::minmax(device, other);
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(pair); found != known.end()) return found->second;

  CudaRuntime runtime;
  Executor executor(runtime, settings().limits);
  for (const int gpu : {device, other}) {
    executor.refuse_capture(gpu, "the first transfer between two GPUs waits, to test their link");
  }
  if (!claims_peer_access(device, other)) return known[pair] = PeerAccess::None;
  const std::optional<bool> delivers = peer_access_delivers(executor, device, other);
  if (!delivers) return PeerAccess::None;  // A later call will ask again.
  if (*delivers) return known[pair] = PeerAccess::Direct;
  TORCH_WARN("blit: cuda:", device, " and cuda:", other,
             " claim peer access but lose data over it. Their transfers go through the host.");
  return known[pair] = PeerAccess::Faulty;
}

bool CudaRuntime::reaches(int device, Address address) {
  const CUDAGuard guard(index_of(device));
  return is_open_to_current_gpu(address);
}

bool CudaRuntime::can_spare_a_kernel(int device) {
  const CUDAGuard guard(index_of(device));
  return !is_in_background() && starts_kernels_now(device);
}

bool CudaRuntime::capturing(int device) {
  const CUDAGuard guard(index_of(device));
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  C10_CUDA_CHECK(cudaStreamIsCapturing(current_stream(device).stream(), &status));
  return status != cudaStreamCaptureStatusNone;
}

bool CudaRuntime::reads_pageable_memory(int device) {
  int reads = 0;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&reads, cudaDevAttrPageableMemoryAccessUsesHostPageTables,
                                        index_of(device)));
  return reads != 0;
}

Site CudaRuntime::use_host_memory(const c10::Storage& storage, Span span, int device) {
  const c10::DataPtr& data = storage.data_ptr();
  const Site site = host_site(data, span, index_of(device));
  if (site.memory == Memory::Pinned) pinned_.push_back({data.get(), data.get_context()});
  return site;
}

}  // namespace blit::ops
