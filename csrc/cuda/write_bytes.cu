#include <algorithm>
#include <cstring>

#include "csrc/cuda/device.cuh"

namespace blit::cuda {
namespace {

struct Payload {
  char bytes[kBytesPerWrite];
};

__global__ void write_bytes_kernel(char* dst, int count, const __grid_constant__ Payload payload) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) dst[index] = payload.bytes[index];
}

}  // namespace

void write_bytes(Address dst, const void* src, int64_t bytes, const Launcher& launcher) {
  const int64_t threads = launcher.tuning.strided_threads;
  for (int64_t done = 0; done < bytes; done += kBytesPerWrite) {
    const int64_t count = std::min(kBytesPerWrite, bytes - done);
    Payload payload;
    std::memcpy(payload.bytes, static_cast<const char*>(src) + done, count);
    launch(write_bytes_kernel, ceil_div(count, threads), threads, 0, launcher,
           pointer_at(dst + done), static_cast<int>(count), payload);
  }
}

}  // namespace blit::cuda
