// Shows one card as two, to a process that links the CUDA runtime dynamically and preloads this.
// tools/check_gpu.py builds it. DOUBLE_PEER_ACCESS=1 lets the two reach each other's memory.
//
// Each has its own default stream, and owns the streams, events and memory that were made while it
// was current. What two real cards would refuse or get wrong, it does too:
//
// - A launch on the other's stream is an error, and so is an event that is recorded there.
// - A wait for a device covers only that one's streams.
// - A kernel of ours faults on memory of the other's that has not been opened to it.
//
// It knows nothing of graphs, expandable segments or cudaMallocAsync, nor of a real link.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

thread_local int current_gpu = 0;
thread_local cudaError_t last_refusal = cudaSuccess;

void* real_dlsym(void* library, const char* name) {
  static const auto real =
      reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  return real(library, name);
}

void* in_library(const std::string& stem, int version, const char* name) {
  return real_dlsym(dlopen((stem + ".so." + std::to_string(version)).c_str(), RTLD_NOW), name);
}

// The library's own function, with the type of the one here that stands for it.
#define REAL(function)                                                      \
  [] {                                                                      \
    static const auto real = reinterpret_cast<decltype(&(function))>(       \
        in_library("libcudart", CUDART_VERSION / 1000, NAME_OF(function))); \
    return real;                                                            \
  }()
#define NAME_OF(function) #function  // After CUDA's own macros have added a version to it.

struct Allocation {
  uintptr_t end;
  int gpu;
  bool is_closed;  // As memory that is mapped for one GPU alone.
};

// Never destroyed, since PyTorch calls CUDA during exit.
struct Books {
  std::mutex mutex;
  std::map<cudaStream_t, int> streams;
  std::map<cudaEvent_t, int> events;
  std::map<uintptr_t, Allocation> allocations;
  std::atomic<bool> has_opened_peer[2];
}& books = *new Books{};

template <class Handle>
cudaError_t enter(cudaError_t status, std::map<Handle, int>& owners, const Handle* made) {
  const std::lock_guard lock(books.mutex);
  if (status == cudaSuccess) owners[*made] = current_gpu;
  return status;
}

// A default stream is the current GPU's.
template <class Handle>
int owner_of(Handle handle, const std::map<Handle, int>& owners) {
  const std::lock_guard lock(books.mutex);
  const auto found = owners.find(handle);
  return found == owners.end() ? current_gpu : found->second;
}

std::optional<Allocation> allocation_at(uintptr_t address) {
  const std::lock_guard lock(books.mutex);
  auto next = books.allocations.upper_bound(address);
  if (next == books.allocations.begin() || address >= (--next)->second.end) return std::nullopt;
  return next->second;
}

bool is_out_of_reach(uintptr_t address) {
  const std::optional<Allocation> found = allocation_at(address);
  return found && found->gpu != current_gpu &&
         (found->is_closed || !books.has_opened_peer[current_gpu]);
}

cudaError_t allocate(void** memory, size_t bytes, int gpu, bool is_closed) {
  // The slack keeps the address just past one allocation out of the next.
  const cudaError_t status = REAL(cudaMalloc)(memory, bytes + 512);
  const auto begin = reinterpret_cast<uintptr_t>(*memory);
  const std::lock_guard lock(books.mutex);
  if (status == cudaSuccess) books.allocations[begin] = {begin + bytes, gpu, is_closed};
  return status;
}

cudaStream_t on_the_card(cudaStream_t stream) {
  if (stream != nullptr || current_gpu == 0) return stream;
  static cudaStream_t second_default = [] {
    cudaStream_t made = nullptr;
    REAL(cudaStreamCreateWithFlags)(&made, cudaStreamNonBlocking);
    return made;
  }();
  return second_default;
}

template <class Step>
cudaError_t if_stream_is_of(int gpu, cudaStream_t stream, const Step& step) {
  if (owner_of(stream, books.streams) == gpu) return step(on_the_card(stream));
  return last_refusal = cudaErrorInvalidResourceHandle;
}

// A kernel's parameters, in which each address that is out of reach leads nowhere. To refuse on
// sight would be wrong, since the unused part of a table may hold any old address.
std::vector<std::vector<uintptr_t>> without_peers_memory(const void* kernel, void** arguments) {
  constexpr uintptr_t kNowhere = uintptr_t{1} << 46;
  std::vector<std::vector<uintptr_t>> copies;
  size_t offset = 0;
  size_t bytes = 0;
  while (REAL(cudaFuncGetParamInfo)(kernel, copies.size(), &offset, &bytes) == cudaSuccess) {
    const void* argument = arguments[copies.size()];
    std::vector<uintptr_t>& words = copies.emplace_back(bytes / sizeof(uintptr_t) + 1);
    std::memcpy(words.data(), argument, bytes);
    for (uintptr_t& word : words) word ^= word >= kNowhere && is_out_of_reach(word) ? kNowhere : 0;
  }
  REAL(cudaGetLastError)();  // That of the index past the last.
  return copies;
}

CUresult pointer_attributes(unsigned count, CUpointer_attribute* wanted, void** answers,
                            CUdeviceptr address) {
  static const auto real = reinterpret_cast<decltype(&cuPointerGetAttributes)>(
      in_library("libcuda", 1, "cuPointerGetAttributes"));
  const CUresult status = real(count, wanted, answers, address);
  for (unsigned i = 0; i < count; ++i) {
    if (wanted[i] == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS && is_out_of_reach(address))
      *static_cast<unsigned*>(answers[i]) = CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE;
  }
  return status;
}

int count_for_nvml(unsigned* count) {
  *count = 2;
  return 0;
}

CUresult context_state(CUdevice /*gpu*/, unsigned* flags, int* active) {
  static const auto real = reinterpret_cast<decltype(&context_state)>(
      in_library("libcuda", 1, "cuDevicePrimaryCtxGetState"));
  return real(0, flags, active);
}

}  // namespace

// The names, and those of the parameters, are CUDA's.
// NOLINTBEGIN(readability-*,bugprone-reserved-identifier)
extern "C" {

// PyTorch looks these two up by name. The last line must compile to a jump, or RTLD_NEXT would
// count from here.
void* dlsym(void* library, const char* name) noexcept {
  if (std::string_view(name) == "nvmlDeviceGetCount_v2")
    return reinterpret_cast<void*>(count_for_nvml);
  if (std::string_view(name) == "cuDevicePrimaryCtxGetState")
    return reinterpret_cast<void*>(context_state);
  return real_dlsym(library, name);
}
CUresult cuDevicePrimaryCtxGetState(CUdevice gpu, unsigned* flags, int* active) {
  return context_state(gpu, flags, active);
}
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* found) {
  const cudaError_t status =
      REAL(cudaGetDriverEntryPointByVersion)(name, function, version, flags, found);
  if (std::string_view(name) == "cuPointerGetAttributes")
    *function = reinterpret_cast<void*>(pointer_attributes);
  return status;
}
cudaError_t cudaGetLastError() {
  const cudaError_t status = REAL(cudaGetLastError)();
  return status != cudaSuccess ? status : std::exchange(last_refusal, cudaSuccess);
}

// Devices.
cudaError_t cudaGetDeviceCount(int* count) {
  *count = 2;
  return cudaSuccess;
}
cudaError_t cudaGetDevice(int* gpu) {
  *gpu = current_gpu;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int gpu) {
  if (gpu != 0 && gpu != 1) return cudaErrorInvalidDevice;
  current_gpu = gpu;
  return REAL(cudaSetDevice)(0);
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  return REAL(cudaGetDeviceProperties)(properties, 0);
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return REAL(cudaDeviceGetAttribute)(value, attribute, 0);
}
cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int) {
  return REAL(cudaDeviceGetPCIBusId)(id, length, 0);
}
cudaError_t cudaDeviceCanAccessPeer(int* can, int gpu, int other) {
  const char* setting = std::getenv("DOUBLE_PEER_ACCESS");
  *can = gpu != other && setting != nullptr && std::string_view(setting) == "1";
  return cudaSuccess;
}
cudaError_t cudaDeviceEnablePeerAccess(int other, unsigned) {
  int can = 0;
  cudaDeviceCanAccessPeer(&can, current_gpu, other);
  if (can == 0) return cudaErrorPeerAccessUnsupported;
  return books.has_opened_peer[current_gpu].exchange(true) ? cudaErrorPeerAccessAlreadyEnabled
                                                           : cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() {
  std::unique_lock lock(books.mutex);
  const std::map<cudaStream_t, int> streams = books.streams;
  lock.unlock();
  for (const auto& [stream, gpu] : streams) {
    if (gpu == current_gpu) REAL(cudaStreamSynchronize)(stream);  // The next reports any fault.
  }
  return cudaStreamSynchronize(nullptr);
}

// Memory. The last two are for torch.cuda.memory.CUDAPluggableAllocator.
cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return allocate(memory, bytes, current_gpu, false);
}
cudaError_t cudaFree(void* memory) {
  std::unique_lock lock(books.mutex);
  books.allocations.erase(reinterpret_cast<uintptr_t>(memory));
  lock.unlock();
  return REAL(cudaFree)(memory);
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const cudaError_t status = REAL(cudaPointerGetAttributes)(attributes, pointer);
  if (const auto found = allocation_at(reinterpret_cast<uintptr_t>(pointer)))
    attributes->device = found->gpu;
  return status;
}
void* allocate_closed(size_t bytes, int gpu, cudaStream_t) {
  void* memory = nullptr;
  allocate(&memory, bytes, gpu, true);
  return memory;
}
void free_closed(void* memory, size_t, int, cudaStream_t) { cudaFree(memory); }

// Streams and events.
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* made, unsigned flags) {
  return cudaStreamCreateWithPriority(made, flags, 0);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* made, unsigned flags, int priority) {
  return enter(REAL(cudaStreamCreateWithPriority)(made, flags, priority), books.streams, made);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::lock_guard lock(books.mutex);
  books.streams.erase(stream);
  return REAL(cudaStreamDestroy)(stream);
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* made, unsigned flags) {
  return enter(REAL(cudaEventCreateWithFlags)(made, flags), books.events, made);
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, 0);
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return if_stream_is_of(owner_of(event, books.events), stream, [&](cudaStream_t real) {
    return REAL(cudaEventRecordWithFlags)(event, real, flags);
  });
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return REAL(cudaStreamWaitEvent)(on_the_card(stream), event, flags);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return REAL(cudaStreamSynchronize)(on_the_card(stream));
}
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return REAL(cudaStreamQuery)(on_the_card(stream));
}

// Launches. Ours all take the last.
cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return if_stream_is_of(current_gpu, stream, [&](cudaStream_t real) {
    return REAL(cudaLaunchKernel)(kernel, grid, block, arguments, shared_bytes, real);
  });
}
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                void** arguments) {
  return if_stream_is_of(current_gpu, config->stream, [&](cudaStream_t real) {
    std::vector<std::vector<uintptr_t>> copies = without_peers_memory(kernel, arguments);
    std::vector<void*> changed;
    changed.reserve(copies.size());
    for (std::vector<uintptr_t>& copy : copies) changed.push_back(copy.data());
    cudaLaunchConfig_t moved = *config;
    moved.stream = real;
    return REAL(cudaLaunchKernelExC)(&moved, kernel, changed.data());
  });
}

// Transfers, which the driver can make between any two places.
cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return REAL(cudaMemcpyAsync)(dst, src, bytes, kind, on_the_card(stream));
}
cudaError_t cudaMemcpyPeerAsync(void* dst, int, const void* src, int, size_t bytes,
                                cudaStream_t stream) {
  return cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDeviceToDevice, stream);
}
cudaError_t cudaMemcpy2DAsync(void* dst, size_t dst_pitch, const void* src, size_t src_pitch,
                              size_t width, size_t rows, cudaMemcpyKind kind, cudaStream_t stream) {
  return REAL(cudaMemcpy2DAsync)(dst, dst_pitch, src, src_pitch, width, rows, kind,
                                 on_the_card(stream));
}
cudaError_t cudaMemsetAsync(void* dst, int value, size_t bytes, cudaStream_t stream) {
  return REAL(cudaMemsetAsync)(dst, value, bytes, on_the_card(stream));
}

}  // extern "C"
// NOLINTEND(readability-*,bugprone-reserved-identifier)
