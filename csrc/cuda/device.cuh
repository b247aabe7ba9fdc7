// All that the kernels need of the hardware. test/cpp/cuda_on_host.h supplies the same for a CPU.
#pragma once

#include "csrc/core/portable.h"
#include "csrc/cuda/kernels.h"

#ifdef __CUDACC__

#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#define BLIT_DEVICE __device__ __forceinline__

namespace blit::cuda {

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), int64_t blocks, int64_t threads, int64_t shared_bytes,
            const Launcher& launcher, const Arguments&... arguments) {
  static_assert((std::is_same_v<Parameters, Arguments> && ...));
  const void* pointers[] = {&arguments...};
  const cudaError_t status =
      cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(blocks), dim3(threads),
                       const_cast<void**>(pointers), shared_bytes, launcher.stream);
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, or the next PyTorch call would report it again.
  std::string message = std::string("blit: a kernel did not launch: ") + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice) {
    message += ". Reinstall torch-blit with this GPU in TORCH_CUDA_ARCH_LIST.";
  }
  throw std::runtime_error(message);
}

BLIT_DEVICE char* shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return reinterpret_cast<char*>(dynamic_shared);
}

// In PTX, because the compiler splits a vector access that shares a branch with scalar ones.
template <int Bytes>
BLIT_DEVICE void load_global(uint32_t* w, Address a) {
  if constexpr (Bytes == 16) {
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(a));
  } else if constexpr (Bytes == 8) {
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(a));
  } else if constexpr (Bytes == 4) {
    asm volatile("ld.global.u32 %0, [%1];" : "=r"(w[0]) : "l"(a));
  } else if constexpr (Bytes == 2) {
    asm volatile("ld.global.u16 %0, [%1];" : "=r"(w[0]) : "l"(a));
  } else {
    asm volatile("ld.global.u8 %0, [%1];" : "=r"(w[0]) : "l"(a));
  }
}

// For a few bytes a thread that are read only once, which need no line in L1.
template <int Bytes>
BLIT_DEVICE void load_global_once(uint32_t* w, Address a) {
  if constexpr (Bytes == 4) {
    asm volatile("ld.global.L1::no_allocate.u32 %0, [%1];" : "=r"(w[0]) : "l"(a));
  } else {
    load_global<Bytes>(w, a);
  }
}

template <int Bytes>
BLIT_DEVICE void store_global(Address a, const uint32_t* w) {
  if constexpr (Bytes == 16) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(a), "r"(w[0]), "r"(w[1]),
                 "r"(w[2]), "r"(w[3]));
  } else if constexpr (Bytes == 8) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(a), "r"(w[0]), "r"(w[1]));
  } else if constexpr (Bytes == 4) {
    asm volatile("st.global.u32 [%0], %1;" ::"l"(a), "r"(w[0]));
  } else if constexpr (Bytes == 2) {
    asm volatile("st.global.u16 [%0], %1;" ::"l"(a), "r"(w[0]));
  } else {
    asm volatile("st.global.u8 [%0], %1;" ::"l"(a), "r"(w[0]));
  }
}

// Global to shared memory with no register in between, so that a whole tile can be in flight.
template <int Bytes>
BLIT_DEVICE void start_copy_to_shared(char* shared, Address global) {
#if __CUDA_ARCH__ >= 800
  if constexpr (Bytes == 16) {
    // The rest of the 256 bytes belongs to a neighbouring tile, which then finds it in L2.
    const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;" ::"r"(to), "l"(global)
                 : "memory");
    return;
  }
#endif
  __pipeline_memcpy_async(shared, pointer_at(global), Bytes);
}

BLIT_DEVICE void finish_copies_to_shared() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

}  // namespace blit::cuda

#endif  // __CUDACC__
