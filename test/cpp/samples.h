// Random tensors, and the plainest possible way to compute what should become of them.
#pragma once

#include <random>
#include <vector>

#include "csrc/core/planner.h"
#include "csrc/cuda/device_facts.h"

namespace blit::test {

using Bytes = std::vector<uint8_t>;
using Shape = std::vector<int64_t>;

// Those of an H100.
inline constexpr cuda::DeviceFacts kSomeGpu{132, 2048, 228 << 10, 1024, 1980, 3.35e6F};

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  bool one_in(int64_t odds) { return below(odds) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int64_t>(choices.size()))];
  }

  Bytes bytes(int64_t count);
  Shape shape(int64_t most);
  Shape reshape(const Shape& shape);  // Of the same count, but its axes need not line up.

 private:
  std::mt19937_64 engine_;
};

// A permuted, padded and offset view that ends where its allocation does, for AddressSanitizer.
struct Sample {
  Bytes memory;
  Layout layout;

  Sample(Random& random, const Shape& shape, DType dtype);
  Sample(const Sample&) = delete;
  Sample(Sample&&) = default;
  Sample& operator=(const Sample&) = delete;

  // This memory as it would be after a copy of `count` elements from `src`.
  Bytes after_copy(const Layout& src, int64_t count) const;
};

void serial_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body);

}  // namespace blit::test
