#include <array>
#include <mutex>

#include "csrc/cuda/device_facts.h"

namespace blit::cuda {
namespace {

DeviceFacts facts_of(int device) {
  const auto ask = [&](cudaDeviceAttr attribute) {
    int value = 0;
    cudaDeviceGetAttribute(&value, attribute, device);  // The launch will report any failure.
    return std::max(value, 1);
  };
  const auto megahertz = [&](cudaDeviceAttr clock) {
    return static_cast<float>(ask(clock)) / 1000;
  };
  const int bytes_per_cycle = 2 * ask(cudaDevAttrGlobalMemoryBusWidth) / 8;
  return {ask(cudaDevAttrMultiProcessorCount),
          ask(cudaDevAttrMaxThreadsPerMultiProcessor),
          ask(cudaDevAttrMaxSharedMemoryPerMultiprocessor),
          ask(cudaDevAttrReservedSharedMemoryPerBlock),
          megahertz(cudaDevAttrClockRate),
          megahertz(cudaDevAttrMemoryClockRate) * static_cast<float>(bytes_per_cycle)};
}

}  // namespace

const DeviceFacts& facts_of_current_device() {
  constexpr int kDevices = INT8_MAX + 1;  // As many as PyTorch can number.
  static std::array<std::once_flag, kDevices> asked;
  static std::array<DeviceFacts, kDevices> facts;
  int device = 0;
  cudaGetDevice(&device);
  std::call_once(asked.at(device), [&] { facts[device] = facts_of(device); });
  return facts[device];
}

bool is_capturing(CUstream_st* stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream, &status);  // The launch will report any failure.
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace blit::cuda
