#include "ops/runtime/pinned.h"

#include <ATen/Context.h>
#include <ATen/core/CachingHostAllocator.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>

namespace blit::ops {
namespace {

using SharedEvent = std::shared_ptr<CUevent_st>;

// The ranges that blit registered. PyTorch's allocator keeps events only for its own blocks.
class Registry {
 public:
  static Registry& instance() {
    static auto* const registry = new Registry;  // Storages may outlive static destructors.
    return *registry;
  }

  void add(Address data, int64_t bytes) {
    const cudaError_t status = cudaHostRegister(pointer_at(data), bytes, cudaHostRegisterPortable);
    if (status != cudaSuccess) cudaGetLastError();  // Or the next CUDA call would report it.
    TORCH_CHECK(status == cudaSuccess, "blit: could not pin ", bytes,
                " bytes: ", cudaGetErrorString(status));
    const std::lock_guard lock(mutex_);
    process_ = getpid();
    ranges_[data] = {data + bytes, {}};
  }

  void remove(Address data) {
    if (getpid() != process_) return;  // A forked child has the memory but not the registration.
    std::unique_lock lock(mutex_);
    const auto range = ranges_.extract(data);
    lock.unlock();
    if (range.empty()) return;
    // The garbage collector may get here while another stream is being captured.
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    for (const auto& [stream, event] : range.mapped().last_use) cudaEventSynchronize(event.get());
    if (cudaHostUnregister(pointer_at(data)) != cudaSuccess) cudaGetLastError();
  }

  template <class MakeEvent>
  void note_use(Address data, c10::Stream stream, const MakeEvent& make_event) {
    const std::lock_guard lock(mutex_);
    auto range = ranges_.upper_bound(data);
    if (range == ranges_.begin() || (--range)->second.end <= data) return;
    range->second.last_use[stream] = make_event();
  }

 private:
  struct Range {
    Address end;
    std::unordered_map<c10::Stream, SharedEvent> last_use;
  };

  std::mutex mutex_;
  std::map<Address, Range> ranges_;
  std::atomic<pid_t> process_ = 0;
};

// Takes the place of a storage's deleter, to unpin the memory before it goes.
struct Watched {
  c10::DataPtr memory;

  static void destroy(void* context) {
    const std::unique_ptr<Watched> watched(static_cast<Watched*>(context));
    try {
      Registry::instance().remove(address_of(watched->memory.get()));
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): CUDA has shut down already.
    }
  }

  static c10::DataPtr wrap(c10::DataPtr memory) {
    void* data = memory.get();
    return {data, new Watched{std::move(memory)}, destroy, c10::kCPU};
  }
};

struct Mapping {
  void* data;
  size_t bytes;

  static void destroy(void* context) {
    const std::unique_ptr<Mapping> mapping(static_cast<Mapping*>(context));
    munmap(mapping->data, mapping->bytes);
  }
};

struct PointerFacts {
  unsigned memory_type = 0;
  Address device_address = 0;
  Address range_start = 0;
  size_t range_bytes = 0;

  bool pinned() const { return memory_type == CU_MEMORYTYPE_HOST; }
};

// Only the driver's own call gives the extent of a registration.
PointerFacts facts_about(Address address) {
  static const auto query = [] {
    void* function = nullptr;
    C10_CUDA_CHECK(cudaGetDriverEntryPointByVersion("cuPointerGetAttributes", &function, 12000,
                                                    cudaEnableDefault, nullptr));
    return reinterpret_cast<decltype(&cuPointerGetAttributes)>(function);
  }();
  PointerFacts facts;
  CUpointer_attribute wanted[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* answers[] = {&facts.memory_type, &facts.device_address, &facts.range_start,
                     &facts.range_bytes};
  const CUresult status = query(std::size(wanted), wanted, answers, address);
  TORCH_CHECK(status == CUDA_SUCCESS, "blit: the CUDA driver gave error ", static_cast<int>(status),
              " when asked about host memory");
  return facts;
}

bool pinned_by_pytorch(const c10::DataPtr& data) {
  static const c10::DeleterFnPtr deleter =
      at::getHostAllocator(at::kCUDA)->allocate(0).get_deleter();
  return data.get_deleter() == deleter;
}

}  // namespace

link::Site host_site(const c10::DataPtr& data, Span span) {
  using link::Memory;
  if (pinned_by_pytorch(data)) return {link::kHost, Memory::Pinned};
  const PointerFacts first = facts_about(span.begin);
  if (!first.pinned())
    return {link::kHost, Memory::Pageable};  // The driver, too, goes by the start.
  // A thread that has made no CUDA call yet has no context, and so is told no device address.
  void* mapped = pointer_at(first.device_address);
  if (mapped == nullptr)
    C10_CUDA_CHECK(cudaHostGetDevicePointer(&mapped, pointer_at(span.begin), 0));
  const int64_t offset = address_of(mapped) - span.begin;
  const Address range_end = first.range_start + static_cast<int64_t>(first.range_bytes);
  const bool start_is_mapped =
      offset != 0 && (span.begin < first.range_start || span.begin >= range_end);
  if (span.end + (start_is_mapped ? offset : 0) > range_end)
    return {link::kHost, Memory::PartlyPinned};
  return {link::kHost, Memory::Pinned, offset};
}

void PinnedHold::add(void* data, void* context) {
  if (at::getHostAllocator(at::kCUDA)->record_event(data, context, stream_.unwrap())) return;
  Registry::instance().note_use(address_of(data), stream_.unwrap(), [&] {
    if (event_) return event_;
    const c10::cuda::CUDAGuard guard(stream_.device_index());
    cudaEvent_t handle = nullptr;
    C10_CUDA_CHECK(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming));
    event_ = SharedEvent(handle, cudaEventDestroy);
    C10_CUDA_CHECK(cudaEventRecord(handle, stream_.stream()));
    return event_;
  });
}

bool pin_storage(const c10::Storage& storage, bool watch) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  const auto bytes = static_cast<int64_t>(storage.nbytes());
  if (bytes == 0) return false;
  c10::DataPtr& memory = storage.mutable_data_ptr();
  const Address data = address_of(memory.get());
  if (host_site(memory, {data, data + bytes}).memory == link::Memory::Pinned) return false;
  Registry::instance().add(data, bytes);
  if (watch && memory.get_deleter() != Watched::destroy) memory = Watched::wrap(std::move(memory));
  return true;
}

void unpin_address(Address data) { Registry::instance().remove(data); }

c10::DataPtr allocate_exactly_pinned(int64_t bytes) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  TORCH_CHECK(data != MAP_FAILED, "blit.empty_pinned: could not allocate ", bytes, " bytes");
  c10::DataPtr memory(data, new Mapping{data, static_cast<size_t>(bytes)}, Mapping::destroy,
                      c10::kCPU);
  madvise(data, bytes, MADV_HUGEPAGE);  // Fewer pages pin faster. It is only advice.
  Registry::instance().add(address_of(data), bytes);
  return Watched::wrap(std::move(memory));
}

}  // namespace blit::ops
