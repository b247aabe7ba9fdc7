#include "ops/runtime/pointer_facts.h"

#include <c10/cuda/CUDAException.h>
#include <cuda.h>

namespace blit::ops {
namespace {

template <size_t Count>
CUresult ask_driver(Address address, CUpointer_attribute (&wanted)[Count],
                    void* (&answers)[Count]) {
  // Nothing links the driver, since a machine without a GPU has none.
  static const auto query = [] {
    void* function = nullptr;
    C10_CUDA_CHECK(cudaGetDriverEntryPointByVersion("cuPointerGetAttributes", &function, 12000,
                                                    cudaEnableDefault, nullptr));
    return reinterpret_cast<decltype(&cuPointerGetAttributes)>(function);
  }();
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

}  // namespace blit::ops
