// CUDA's events as Fences, for any thread.
#pragma once

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include "csrc/host/fence.h"

namespace blit::ops {

// These calls can come from any thread, at any time. Unguarded they would make a context on that
// thread's current GPU, which is 0 in a loader thread, and invalidate another thread's capture.
template <class Call>
cudaError_t call_on(int device, const Call& call) {
  const c10::cuda::CUDAGuard guard(static_cast<c10::DeviceIndex>(device));
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  const cudaError_t status = call();
  if (status != cudaSuccess) cudaGetLastError();  // Or the next CUDA call would report it.
  return status;
}

// For clean-up, which also runs once CUDA has failed or shut down.
template <class Call>
cudaError_t try_on(int device, const Call& call) noexcept {
  try {
    return call_on(device, call);
  } catch (const std::exception&) {
    return cudaErrorUnknown;
  }
}

class EventFence : public Fence {
 public:
  explicit EventFence(c10::cuda::CUDAStream stream, unsigned flags = 0)
      : device_(stream.device_index()) {
    C10_CUDA_CHECK(call_on(device_, [&] {
      const cudaError_t status = cudaEventCreateWithFlags(&event_, cudaEventDisableTiming | flags);
      return status != cudaSuccess ? status : cudaEventRecord(event_, stream.stream());
    }));
  }
  EventFence(const EventFence&) = delete;
  EventFence& operator=(const EventFence&) = delete;
  ~EventFence() override {
    try_on(device_, [&] { return cudaEventDestroy(event_); });
  }

  bool passed() const noexcept override {
    return try_on(device_, [&] { return cudaEventQuery(event_); }) != cudaErrorNotReady;
  }
  void wait() const noexcept override {
    try_on(device_, [&] { return cudaEventSynchronize(event_); });
  }

  // As passed(), but it throws the GPU's fault.
  bool has_passed_without_fault() const {
    const cudaError_t status = call_on(device_, [&] { return cudaEventQuery(event_); });
    if (status != cudaErrorNotReady) C10_CUDA_CHECK(status);
    return status == cudaSuccess;
  }

  // The stream's later work waits for it.
  void hold_up(c10::cuda::CUDAStream stream) const {
    C10_CUDA_CHECK(call_on(stream.device_index(),
                           [&] { return cudaStreamWaitEvent(stream.stream(), event_); }));
  }

 private:
  c10::DeviceIndex device_;
  cudaEvent_t event_ = nullptr;
};

}  // namespace blit::ops
