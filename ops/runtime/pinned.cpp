#include "ops/runtime/pinned.h"

#include <ATen/Context.h>
#include <ATen/core/CachingHostAllocator.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <sys/mman.h>

#include <cstdlib>
#include <mutex>

#include "csrc/host/background.h"
#include "csrc/host/first_touch.h"
#include "csrc/host/pinned_ranges.h"
#include "ops/runtime/driver.h"
#include "ops/runtime/event_fence.h"
#include "ops/runtime/storage_watch.h"

namespace blit::ops {
namespace {

using Origin = PinnedRanges::Origin;

class CudaPageLocker final : public PageLocker {
 public:
  void lock(Span span, int device) override {
    const cudaError_t status = call_on(device, [&] {
      return cudaHostRegister(pointer_at(span.begin), span.bytes(), cudaHostRegisterPortable);
    });
    TORCH_CHECK(status == cudaSuccess, "blit: could not pin ", span.bytes(),
                " bytes: ", cudaGetErrorString(status));
  }
  void unlock(Span span, int device) noexcept override {
    try_on(device, [&] { return cudaHostUnregister(pointer_at(span.begin)); });
  }
};

// These three are never destroyed, since storages may outlive static destructors.
PinnedRanges& pinned_ranges() {
  static auto* const ranges = new PinnedRanges(*new CudaPageLocker);
  return *ranges;
}

RingPool& ring_pool() {
  constexpr int64_t kLargestRingBytes = 64 << 20;
  static auto* const pool = new RingPool(kLargestRingBytes);
  return *pool;
}

constexpr int64_t kAllTheRoom = int64_t{1} << 62;

RingBacklog& ring_backlog() {
  constexpr int64_t kMostBytes = 64 << 20;  // Two of the largest, so one call follows on another.
  static auto* const backlog = new RingBacklog(kMostBytes);
  return *backlog;
}

std::mutex pinning_mutex;  // Two threads may pin one storage, or two over the same memory.

StorageWatch& watch_of(c10::DataPtr& data, int64_t bytes) {
  StorageWatch& watch = StorageWatch::install(data, bytes);
  watch.call_on_release([](const StorageWatch& released) {
    pinned_ranges().release(&released, address_of(released.memory()->get()));
  });
  return watch;
}

// As PyTorch's allocator does, it takes a GPU that has a context already, the current one first.
c10::DeviceIndex device_to_pin_with() {
  at::globalContext().lazyInitDevice(at::kCUDA);
  return c10::cuda::getDeviceIndexWithPrimaryContext().value_or(c10::cuda::current_device());
}

bool is_capturing(c10::DeviceIndex device) {
  const c10::cuda::CUDAGuard guard(device);
  return c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
}

void lock_pages(const char* op, c10::DataPtr& data, int64_t bytes, c10::DeviceIndex device,
                Origin origin) {
  // It could be freed under the graph, whose life we cannot follow.
  TORCH_CHECK(!is_capturing(device), "blit.", op,
              ": cannot be captured in a CUDA graph: pin the memory beforehand");
  const StorageWatch& watch = watch_of(data, bytes);
  const Address begin = address_of(data.get());
  pinned_ranges().pin(&watch, {begin, begin + bytes}, device, watch.memory(), origin);
}

struct Mapping {
  void* data;
  size_t bytes;

  static void destroy(void* context) {
    const std::unique_ptr<Mapping> mapping(static_cast<Mapping*>(context));
    munmap(mapping->data, mapping->bytes);
  }
};

bool pinned_by_pytorch(const c10::DataPtr& data) {
  static const c10::DeleterFnPtr deleter =
      at::getHostAllocator(at::kCUDA)->allocate(0).get_deleter();
  return data.get_deleter() == deleter;
}

// Where it is not, kernels need another address for memory that was registered. PyTorch's own is,
// under pinned_use_cuda_host_register.
bool host_address_is_gpu_address() {
  static const bool on_every_gpu = [] {
    int same = 1;
    for (int device = 0; device < c10::cuda::device_count() && same != 0; ++device) {
      C10_CUDA_CHECK(
          cudaDeviceGetAttribute(&same, cudaDevAttrCanUseHostPointerForRegisteredMem, device));
    }
    return same != 0;
  }();
  return on_every_gpu;
}

PinnedRing allocate_slab(int64_t bytes) {
  const auto memory =
      std::make_shared<c10::DataPtr>(at::getHostAllocator(at::kCUDA)->allocate(bytes));
  const Span span{address_of(memory->get()), address_of(memory->get()) + bytes};
  return {{host_site(*memory, span, device_to_pin_with()), span}, memory};
}

}  // namespace

Site host_site(const c10::DataPtr& data, Span span, c10::DeviceIndex device) {
  if (pinned_by_pytorch(data) && host_address_is_gpu_address()) return {kHost, Memory::Pinned};
  const c10::cuda::CUDAGuard guard(device);
  const PointerFacts first = facts_about(span.begin);
  if (first.is_managed) return {kHost, Memory::Irregular};
  if (!first.is_pinned) return {kHost, Memory::Pageable};  // The driver, too, goes by the start.
  // A thread that has made no CUDA call yet has no context, and so is told no device address.
  void* mapped = pointer_at(first.device_address);
  if (mapped == nullptr) {
    C10_CUDA_CHECK(call_on(
        device, [&] { return cudaHostGetDevicePointer(&mapped, pointer_at(span.begin), 0); }));
  }
  const int64_t offset = address_of(mapped) - span.begin;
  const bool start_is_mapped =
      offset != 0 && (span.begin < first.range.begin || span.begin >= first.range.end);
  if (span.end + (start_is_mapped ? offset : 0) > first.range.end)
    return {kHost, Memory::Irregular};
  return {kHost, Memory::Pinned, offset};
}

std::optional<PinnedRing> allocate_pinned_ring(int64_t bytes) {
  const auto is_current = [](StreamId stream) {
    const auto device = static_cast<c10::DeviceIndex>(stream.device);
    return c10::cuda::getCurrentCUDAStream(device).id() == stream.id;
  };
  ring_backlog().make_room(bytes, is_current);
  if (std::optional<PinnedRing> ring = ring_pool().take(bytes, allocate_slab)) return ring;
  ring_backlog().make_room(kAllTheRoom, is_current);
  return ring_pool().take(bytes, allocate_slab);
}

const SharedFence& PinnedHold::fence() {
  if (!fence_) fence_ = std::make_shared<EventFence>(stream_);
  return fence_;
}

// During capture this tells PyTorch's allocator to keep a temporary for the graph. Blit's own
// memory was pinned before the capture, and is the user's to keep.
void PinnedHold::add(void* data, void* context) {
  if (at::getHostAllocator(at::kCUDA)->record_event(data, context, stream_.unwrap())) return;
  if (!capturing_) pinned_ranges().note_use(address_of(data), stream_id(), [&] { return fence(); });
}

// No route takes a ring for a GPU that is capturing.
void PinnedHold::add(const PinnedRing& ring) {
  if (!capturing_) ring_backlog().keep(ring, stream_id(), fence());
}

void pin_storage(const c10::Storage& storage) {
  const auto bytes = static_cast<int64_t>(storage.nbytes());
  if (bytes == 0) return;
  const c10::DeviceIndex device = device_to_pin_with();
  const std::lock_guard lock(pinning_mutex);
  c10::DataPtr& data = storage.mutable_data_ptr();
  TORCH_CHECK(data.get() != nullptr, "blit.pin_: tensor has no data");
  const Span span{address_of(data.get()), address_of(data.get()) + bytes};
  if (pinned_ranges().share(span, [&] { return &watch_of(data, bytes); })) return;
  if (host_site(data, span, device).memory == Memory::Pinned) return;  // By someone else.
  lock_pages("pin_", data, bytes, device, Origin::Borrowed);
}

void unpin_storage(const c10::Storage& storage) {
  if (!pinned_ranges().pinned_in_this_process()) return;
  Background::shared().finish();  // Its lanes take the memory for pinned until they are done.
  std::unique_lock lock(pinning_mutex);
  const StorageWatch* watch = StorageWatch::find(storage.data_ptr());
  lock.unlock();
  pinned_ranges().unpin(watch, address_of(storage.data()));
}

c10::DataPtr allocate_exactly_pinned(int64_t bytes) {
  const c10::DeviceIndex device = device_to_pin_with();
  // Shared, because a fork copies private pages that are pinned.
  void* data = map_shared_memory(bytes);
  TORCH_CHECK(data != nullptr, "blit.empty_pinned: could not allocate ", bytes, " bytes");
  c10::DataPtr memory(data, new Mapping{data, static_cast<size_t>(bytes)}, Mapping::destroy,
                      c10::kCPU);
  lock_pages("empty_pinned", memory, bytes, device, Origin::Own);
  // After CUDA has added its own handlers, so that this one runs before them.
  [[maybe_unused]] static const int stops_at_exit = std::atexit([] { pinned_ranges().stop(); });
  return memory;
}

bool is_made_in_a_loop(const c10::Storage& storage) {
  constexpr size_t kRemembered = 16;
  using Result = std::pair<size_t, c10::weak_intrusive_ptr<c10::StorageImpl>>;
  thread_local std::deque<Result> recent;
  const auto was_dropped = [&](const Result& r) {
    return r.first == storage.nbytes() && r.second.expired();
  };
  if (std::ranges::count_if(recent, was_dropped) >= 2) return true;
  if (recent.size() == kRemembered) recent.pop_front();
  recent.emplace_back(storage.nbytes(), storage.getWeakStorageImpl());
  return false;
}

void pin_new_storage(const c10::Storage& storage, bool may_round_up) {
  // Below this, PyTorch's cache saves more time than its rounding wastes memory. And only its
  // allocator can keep memory for a graph.
  constexpr int64_t kLeastExactBytes = 1 << 20;
  const auto bytes = static_cast<int64_t>(storage.nbytes());
  if (!may_round_up && bytes >= kLeastExactBytes && !is_capturing(device_to_pin_with()))
    return storage.set_data_ptr_noswap(allocate_exactly_pinned(bytes));
  at::globalContext().lazyInitDevice(at::kCUDA);
  storage.unsafeGetStorageImpl()->set_allocator(at::getHostAllocator(at::kCUDA));
  storage.set_data_ptr_noswap(storage.allocator()->allocate(bytes));
}

int64_t settle_pinned_memory() {
  ring_backlog().make_room(kAllTheRoom, [](StreamId) { return true; });
  return pinned_ranges().settle();
}

}  // namespace blit::ops
