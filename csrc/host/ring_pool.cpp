#include "csrc/host/ring_pool.h"

#include <algorithm>
#include <bit>

namespace blit {

std::optional<Address> RingPool::Block::room_for(int64_t bytes) const {
  Address begin = whole.place.span.begin;
  for (const auto& [next, end] : taken) {
    if (next - begin >= bytes) break;
    begin = end;
  }
  return whole.place.span.end - begin >= bytes ? std::optional(begin) : std::nullopt;
}

std::optional<int64_t> RingPool::next_block_bytes(int64_t bytes) const {
  constexpr int kLargestBlocks = 3;
  const auto bytes_of = [](const Block& block) { return block.whole.place.span.bytes(); };
  for (auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
       size <= largest_block_bytes_; size *= 2) {
    const int allowed = size == largest_block_bytes_ ? kLargestBlocks : 1;
    if (std::ranges::count(blocks_, size, bytes_of) < allowed) return size;
  }
  return std::nullopt;
}

std::optional<PinnedRing> RingPool::take(int64_t bytes, const Allocate& allocate) {
  constexpr int64_t kAlignment = 512;
  bytes = round_up(bytes, kAlignment);
  std::unique_lock lock(mutex_);
  auto block = std::find_if(blocks_.begin(), blocks_.end(),
                            [&](const Block& held) { return held.room_for(bytes).has_value(); });
  if (block == blocks_.end()) {
    const std::optional<int64_t> block_bytes = next_block_bytes(bytes);
    if (!block_bytes) return std::nullopt;
    block = blocks_.insert(block, {allocate(*block_bytes), {}});
  }
  const Address begin = block->room_for(bytes).value();
  block->taken[begin] = begin + bytes;
  lock.unlock();
  return PinnedRing{{block->whole.place.site, {begin, begin + bytes}},
                    {pointer_at(begin), [this, block, begin](void*) { give_back(block, begin); }}};
}

void RingPool::give_back(Blocks::iterator block, Address ring) {
  const std::lock_guard lock(mutex_);
  block->taken.erase(ring);
  if (block->taken.empty()) blocks_.erase(block);
}

}  // namespace blit
