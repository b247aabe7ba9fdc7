#include "ops/runtime/driver.h"

#include <c10/cuda/CUDAException.h>
#include <cuda.h>
#include <cudaTypedefs.h>

namespace blit::ops {
namespace {

// Null if the driver is older than that version. Nothing links it, since a machine may have none.
template <class Function>
Function driver_function(const char* name, int version) {
  void* function = nullptr;
  if (cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault, nullptr) !=
      cudaSuccess)
    cudaGetLastError();
  return reinterpret_cast<Function>(function);
}

template <size_t Count>
CUresult ask_driver(Address address, CUpointer_attribute (&wanted)[Count],
                    void* (&answers)[Count]) {
  static const auto query =
      driver_function<decltype(&cuPointerGetAttributes)>("cuPointerGetAttributes", 12000);
  if (query == nullptr) return CUDA_ERROR_NOT_FOUND;
  return query(Count, wanted, answers, address);
}

}  // namespace

PointerFacts facts_about(Address address) {
  unsigned type = 0;
  unsigned is_managed = 0;
  Address on_device = 0;
  Address start = 0;
  int64_t bytes = 0;
  CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                  CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                  CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                  CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* answers[] = {&type, &is_managed, &on_device, &start, &bytes};
  const CUresult status = ask_driver(address, wanted, answers);
  TORCH_CHECK(status == CUDA_SUCCESS, "blit: the CUDA driver gave error ", static_cast<int>(status),
              " when asked about host memory");
  return {type == CU_MEMORYTYPE_HOST, is_managed != 0, on_device, {start, start + bytes}};
}

// Any doubt costs only time.
bool is_open_to_current_gpu(Address address) {
  uint64_t access = 0;
  Address on_device = 0;
  CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
                                  CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
  void* answers[] = {&access, &on_device};
  return ask_driver(address, wanted, answers) == CUDA_SUCCESS && on_device == address &&
         access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
}

bool transfer_as_batch([[maybe_unused]] std::span<const Dma> dmas,
                       [[maybe_unused]] CUstream_st* stream) {
#if CUDA_VERSION >= 12080
  static const auto copy =
      driver_function<PFN_cuMemcpyBatchAsync_v12080>("cuMemcpyBatchAsync", 12080);
  if (copy == nullptr || dmas.size() < 2 || stream == nullptr || stream == cudaStreamLegacy)
    return false;
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &capture));
  if (capture != cudaStreamCaptureStatusNone) return false;
  std::vector<CUdeviceptr> dsts;
  std::vector<CUdeviceptr> srcs;
  std::vector<size_t> sizes;
  for (const Dma& dma : dmas) {
    dsts.push_back(dma.dst);
    srcs.push_back(dma.src);
    sizes.push_back(dma.row_bytes);
  }
  CUmemcpyAttributes attributes{};
  attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
  attributes.flags = CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE;
  size_t first = 0;
  size_t failed = 0;
  // To copy some again, one by one, does no harm, and the runtime then reports any error.
  return copy(dsts.data(), srcs.data(), sizes.data(), dmas.size(), &attributes, &first, 1, &failed,
              stream) == CUDA_SUCCESS;
#else
  return false;
#endif
}

}  // namespace blit::ops
