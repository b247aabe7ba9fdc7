// How the owners of pinned memory learn that a stream has finished with it.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>

namespace blit {

struct StreamId {
  int device;
  int64_t id;

  auto operator<=>(const StreamId&) const = default;  // NOLINT(modernize-use-nullptr)
};

// A point in a stream's work. Any thread may ask about it.
class Fence {
 public:
  virtual ~Fence() = default;

  virtual bool passed() const noexcept = 0;
  virtual void wait() const noexcept = 0;
};

using SharedFence = std::shared_ptr<const Fence>;

// The memory is freed when the last of these goes.
using SharedMemory = std::shared_ptr<void>;

}  // namespace blit
