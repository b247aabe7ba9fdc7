#include "ops/runtime/streams.h"

#include <c10/core/impl/GPUTrace.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "csrc/cuda/nothing.h"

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

cudaStream_t new_stream(int priority) {
  cudaStream_t stream = nullptr;
  C10_CUDA_CHECK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority));
  return stream;
}

// A kernel in the background should not wait its turn behind the computation that it hides under.
thread_local int priority_of_thread = 0;

}  // namespace

// Each current stream has side streams of its own. One from PyTorch's pool could be the very stream
// that the user computes or captures on.
cudaStream_t stream_of(Queue queue) {
  cudaStream_t current = current_stream(queue.device).stream();
  if (queue.role == StreamRole::Current) return current;
  static std::mutex mutex;
  static auto* const streams =
      new std::map<std::tuple<int, cudaStream_t, StreamRole>, cudaStream_t>;
  const std::lock_guard lock(mutex);
  cudaStream_t& side = (*streams)[{queue.device, current, queue.role}];
  if (side == nullptr) side = new_stream(priority_of_thread);
  return side;
}

c10::cuda::CUDAStream use_own_stream(int device) {
  if (current_stream(device).stream() == nullptr) {
    const c10::cuda::CUDAGuard guard(index_of(device));
    C10_CUDA_CHECK(cudaDeviceGetStreamPriorityRange(nullptr, &priority_of_thread));
    c10::cuda::setCurrentCUDAStream(
        c10::cuda::getStreamFromExternal(new_stream(priority_of_thread), index_of(device)));
  }
  return current_stream(device);
}

// It starts an empty kernel, and gives it a few times as long as that takes on an idle GPU.
bool starts_kernels_now(int device) {
  constexpr std::chrono::microseconds kPatience{50};
  static std::array<std::atomic<cudaStream_t>, C10_COMPILE_TIME_MAX_GPUS> streams;
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  if (streams.at(device) == nullptr) streams[device] = new_stream(0);
  cudaStream_t stream = streams[device];
  const auto is_idle = [&] {
    if (cudaStreamQuery(stream) == cudaSuccess) return true;
    cudaGetLastError();
    return false;
  };
  if (!is_idle()) return false;  // The last one is still waiting.
  cuda::launch_nothing({stream, {}});
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (std::chrono::steady_clock::now() < deadline) {
    if (is_idle()) return true;
  }
  return is_idle();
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
