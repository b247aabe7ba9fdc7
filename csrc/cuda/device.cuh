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

// Whether await_earlier_kernels() does its job on the current device.
bool kernels_can_await();

template <Start kStart = Start::AfterEarlierWork, class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), int64_t blocks, int64_t threads, int64_t shared_bytes,
            const Launcher& launcher, const Arguments&... arguments) {
  static_assert((std::is_same_v<Parameters, Arguments> && ...));
  const void* pointers[] = {&arguments...};
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(blocks);
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = launcher.stream;
  config.attrs = &early;
  config.numAttrs = kStart == Start::Early && launcher.tuning.early_launch && kernels_can_await();
  const cudaError_t status = cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel),
                                                 const_cast<void**>(pointers));
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, or the next PyTorch call would report it again.
  std::string message = std::string("blit: a kernel did not launch: ") + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice) {
    message += ". Build torch-blit from source, with this GPU in TORCH_CUDA_ARCH_LIST.";
  }
  throw std::runtime_error(message);
}

// An address in shared memory.
using Shared = uint32_t;

BLIT_DEVICE Shared shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  auto address = static_cast<Shared>(__cvta_generic_to_shared(dynamic_shared));
  asm volatile("" : "+r"(address));  // Or the compiler works it out again in every loop.
  return address;
}

template <class T>
BLIT_DEVICE T* shared_at(Shared address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

// min(a + b, most), which is one instruction from Hopper on.
BLIT_DEVICE uint32_t add_up_to(uint32_t a, uint32_t b, uint32_t most) {
  return __viaddmin_u32(a, b, most);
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
BLIT_DEVICE uint32_t load_global_once(Address a) {
  uint32_t word;
  asm volatile("ld.global.L1::no_allocate.u32 %0, [%1];" : "=r"(word) : "l"(a));
  return word;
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

// A word that other blocks may be raising. An old value will do.
BLIT_DEVICE uint32_t peek_global(Address a) { return *pointer_at<volatile uint32_t>(a); }

// With the thread whose index differs by that bit. Every thread of the block must call it.
template <class T>
BLIT_DEVICE T exchange_in_warp(T value, unsigned distance) {
  return __shfl_xor_sync(0xFFFFFFFFU, value, distance);
}

// Brings a sector into L2, and does not wait for it.
BLIT_DEVICE void touch_global(Address a) {
  asm volatile("{ .reg .u32 unused; ld.volatile.global.u8 unused, [%0]; }" ::"l"(a) : "memory");
}

// The same as a hint, which costs less where each thread has a sector of its own.
BLIT_DEVICE void prefetch_global(Address a) { asm volatile("prefetch.global.L2 [%0];" ::"l"(a)); }

// A vector, from global to shared memory with no register in between. With `prefetch`, the rest of
// its 256 bytes comes into L2, where a neighbouring tile then finds it.
BLIT_DEVICE void start_copy_to_shared(Shared to, Address from, [[maybe_unused]] bool prefetch) {
#if __CUDA_ARCH__ >= 800
  if (prefetch) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;" ::"r"(to), "l"(from)
                 : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
  }
#else
  *shared_at<uint4>(to) = *pointer_at<uint4>(from);
#endif
}

// After this, the stream's earlier kernels have ended and their writes can be seen. Ours never let
// the next kernel start before they end, so nothing that follows them has to know.
BLIT_DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

BLIT_DEVICE void finish_copies_to_shared() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

}  // namespace blit::cuda

#endif  // __CUDACC__
