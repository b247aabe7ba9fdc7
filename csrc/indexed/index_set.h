#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "csrc/core/hash.h"

namespace blit {

// Up to `capacity` indices, none negative. Sorting them, or a std::unordered_set, would take longer
// than a GPU does to copy their blocks.
class IndexSet {
 public:
  explicit IndexSet(size_t capacity) : buckets_(std::bit_ceil(4 * capacity + 2), kEmpty) {}

  bool contains(int64_t index) const { return buckets_[bucket_of(index)] != kEmpty; }

  // False if it was there already.
  bool insert(int64_t index) {
    int64_t& bucket = buckets_[bucket_of(index)];
    const bool is_new = bucket == kEmpty;
    bucket = index;
    return is_new;
  }

 private:
  static constexpr int64_t kEmpty = -1;

  size_t bucket_of(int64_t index) const {
    const size_t mask = buckets_.size() - 1;
    size_t bucket = first_bucket(index, std::countr_zero(buckets_.size()));
    while (buckets_[bucket] != kEmpty && buckets_[bucket] != index) bucket = (bucket + 1) & mask;
    return bucket;
  }

  std::vector<int64_t> buckets_;
};

}  // namespace blit
