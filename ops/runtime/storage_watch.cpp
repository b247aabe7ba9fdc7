// PyTorch knows shared memory by its deleter, which therefore has to stay. But that deleter only
// calls a virtual destructor, so for shared memory the watch is a subclass of what it expects.
#include "ops/runtime/storage_watch.h"

#include <ATen/MapAllocator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/COW.h>
#include <libshm.h>
#include <pthread.h>

#include <mutex>

namespace blit::ops {
namespace {

void delete_watch(void* watch) { delete static_cast<StorageWatch*>(watch); }

// For a file descriptor or a mapped file. It describes the original's mapping, and owns none.
class MappingWatch final : public at::MapAllocator, public StorageWatch {
 public:
  MappingWatch(const at::MapAllocator& original, c10::DataPtr& data)
      : at::MapAllocator(original.filename(), 0, 0), StorageWatch(data) {
    closed_ = true;
    flags_ = original.flags();
    size_ = original.size();
    fd_ = original.fd();
    base_ptr_ = original.data();
  }
};

// For the "file_system" sharing strategy. It opens the segment again, as another process would.
class SegmentWatch final : public THManagedMapAllocator, public StorageWatch {
 public:
  SegmentWatch(const THManagedMapAllocator& original, size_t bytes, c10::DataPtr& data)
      : THManagedMapAllocator(original.manager_handle(), original.filename(),
                              at::ALLOCATOR_MAPPED_SHAREDMEM | at::ALLOCATOR_MAPPED_NOCREATE,
                              bytes),
        StorageWatch(data) {}
};

// Two threads may copy from one storage. A fork waits for it, or the child would find it held.
std::unique_lock<std::mutex> lock_deleters() {
  static std::mutex mutex;
  [[maybe_unused]] static const int is_safe_to_fork =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return std::unique_lock(mutex);
}

StorageWatch* watch_in(const c10::DataPtr& data) {
  if (auto* mapping = at::MapAllocator::fromDataPtr(data))
    return dynamic_cast<MappingWatch*>(mapping);
  if (auto* segment = THManagedMapAllocator::fromDataPtr(data))
    return dynamic_cast<SegmentWatch*>(segment);
  return data.cast_context<StorageWatch>(delete_watch);
}

StorageWatch& watch(c10::DataPtr& data, size_t bytes) {
  if (StorageWatch* found = watch_in(data)) return *found;
  void* const address = data.get();
  const c10::Device device = data.device();
  const c10::DeleterFnPtr deleter = data.get_deleter();
  if (const auto* mapping = at::MapAllocator::fromDataPtr(data)) {
    at::MapAllocator* context = new MappingWatch(*mapping, data);
    data = {address, context, deleter, device};
  } else if (const auto* segment = THManagedMapAllocator::fromDataPtr(data)) {
    THManagedMapAllocator* context = new SegmentWatch(*segment, bytes, data);
    data = {address, context, deleter, device};
  } else {
    data = {address, new StorageWatch(data), delete_watch, device};
  }
  return *watch_in(data);
}

}  // namespace

StorageWatch* StorageWatch::find(const c10::DataPtr& data) {
  const auto lock = lock_deleters();
  return watch_in(data);
}

StorageWatch& StorageWatch::install(c10::DataPtr& data, size_t bytes) {
  const auto lock = lock_deleters();
  return watch(data, bytes);
}

std::shared_ptr<c10::DataPtr> keep_pageable_memory(const c10::Storage& storage) {
  // The caching allocators know their blocks by the deleter and its context.
  const c10::Allocator* allocator = storage.allocator();
  if (!storage.device().is_cpu() || storage.nbytes() == 0 ||
      (allocator != nullptr && allocator != c10::GetCPUAllocator()))
    return nullptr;
  const auto lock = lock_deleters();
  const c10::DataPtr& data = storage.data_ptr();
  // A mapping stays where it is, and a lazy clone would be copied here.
  if (at::MapAllocator::fromDataPtr(data) != nullptr ||
      THManagedMapAllocator::fromDataPtr(data) != nullptr || c10::impl::cow::is_cow_data_ptr(data))
    return nullptr;
  return watch(storage.mutable_data_ptr(), storage.nbytes()).memory();
}

}  // namespace blit::ops
