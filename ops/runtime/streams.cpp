#include "ops/runtime/streams.h"

#include <c10/core/impl/GPUTrace.h>

#include <map>
#include <memory>
#include <mutex>
#include <tuple>

namespace blit::ops {
namespace {

using c10::impl::GPUTrace;  // How PyTorch's stream sanitizer learns of waits.

// A call has issued all its waits when it returns, so its thread's next call can reuse the events.
cudaEvent_t event_of(Event event) {
  struct Destroy {
    void operator()(cudaEvent_t handle) const { cudaEventDestroy(handle); }
  };
  thread_local std::map<std::pair<int, int>, std::unique_ptr<CUevent_st, Destroy>> events;
  auto& owned = events[{event.device, event.id}];
  if (!owned) {
    cudaEvent_t handle = nullptr;
    C10_CUDA_CHECK(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming));
    owned.reset(handle);
    if (const auto* tools = GPUTrace::get_trace())
      (*tools)->trace_gpu_event_creation(c10::kCUDA, address_of(handle));
  }
  return owned.get();
}

}  // namespace

// Each current stream has side streams of its own. One from PyTorch's pool could be the very stream
// that the user computes or captures on.
cudaStream_t stream_of(Queue queue) {
  cudaStream_t current = current_stream(queue.device).stream();
  if (queue.role == StreamRole::Current) return current;
  static std::mutex mutex;
  static std::map<std::tuple<int, cudaStream_t, StreamRole>, cudaStream_t> streams;
  const std::lock_guard lock(mutex);
  cudaStream_t& side = streams[{queue.device, current, queue.role}];
  if (side == nullptr) C10_CUDA_CHECK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
  return side;
}

void record_event(Event event, cudaStream_t stream) {
  cudaEvent_t handle = event_of(event);
  C10_CUDA_CHECK(cudaEventRecord(handle, stream));
  if (const auto* tools = GPUTrace::get_trace())
    (*tools)->trace_gpu_event_record(c10::kCUDA, address_of(handle), address_of(stream));
}

void await_event(Event event, cudaStream_t waiter) {
  cudaEvent_t handle = event_of(event);
  C10_CUDA_CHECK(cudaStreamWaitEvent(waiter, handle));
  if (const auto* tools = GPUTrace::get_trace())
    (*tools)->trace_gpu_event_wait(c10::kCUDA, address_of(handle), address_of(waiter));
}

void await_event(Event event) {
  cudaEvent_t handle = event_of(event);
  C10_CUDA_CHECK(cudaEventSynchronize(handle));
  if (const auto* tools = GPUTrace::get_trace())
    (*tools)->trace_gpu_event_synchronization(c10::kCUDA, address_of(handle));
}

}  // namespace blit::ops
