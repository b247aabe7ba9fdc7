// The CUDA streams and events behind a Runtime's queues.
#pragma once

#include <c10/cuda/CUDAStream.h>

#include "csrc/exec/runtime.h"

namespace blit::ops {

inline c10::DeviceIndex index_of(int device) { return static_cast<c10::DeviceIndex>(device); }

inline c10::cuda::CUDAStream current_stream(int device) {
  return c10::cuda::getCurrentCUDAStream(index_of(device));
}

// For a thread of the background: makes a stream of its own current, once, and returns it.
c10::cuda::CUDAStream use_own_stream(int device);

// These need the device to be current.
bool starts_kernels_now(int device);
cudaStream_t stream_of(Queue queue);
void record_event(Event event, cudaStream_t stream);
void await_event(Event event, cudaStream_t waiter);
void await_event(Event event);  // The host does.

}  // namespace blit::ops
