// Tells when a storage gives its memory up, whether it is freed, resized or moved to shared memory.
#pragma once

#include <c10/core/Storage.h>

#include <memory>

namespace blit::ops {

// It takes the place of the storage's deleter, and keeps the memory until `on_release` has run.
class StorageWatch {
 public:
  using OnRelease = void (*)(const StorageWatch& watch);

  static StorageWatch* find(const c10::DataPtr& data);
  // `data`, which has this many bytes, keeps its address. If it is watched already, it stays so.
  static StorageWatch& install(c10::DataPtr& data, size_t bytes);

  explicit StorageWatch(c10::DataPtr& data)
      : memory_(std::make_shared<c10::DataPtr>(std::move(data))) {}
  StorageWatch(const StorageWatch&) = delete;
  StorageWatch& operator=(const StorageWatch&) = delete;
  virtual ~StorageWatch() { on_release_(*this); }

  void call_on_release(OnRelease on_release) { on_release_ = on_release; }
  // A copy of this keeps the memory for longer.
  const std::shared_ptr<c10::DataPtr>& memory() const { return memory_; }

 private:
  std::shared_ptr<c10::DataPtr> memory_;
  OnRelease on_release_ = [](const StorageWatch&) {};
};

// Keeps a storage's pageable memory even if the storage gives it up. Null for any other memory.
std::shared_ptr<c10::DataPtr> keep_pageable_memory(const c10::Storage& storage);

}  // namespace blit::ops
