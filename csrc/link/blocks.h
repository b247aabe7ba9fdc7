// Indexed block copies between the layers of paged caches.
#pragma once

#include <map>
#include <span>

#include "csrc/link/executor.h"

namespace blit::link {

struct BlockSide {
  Layout block;  // Block 0.
  Axis blocks;
  Site site;
  bool packed = false;  // As in BlockIndex: then `blocks.size` is that of the cache it stands for.

  Layout whole() const {
    Layout layout = block;
    layout.add_outer_axis(blocks.size, blocks.stride);
    return layout;
  }
};

struct Layer {
  BlockSide dst;
  BlockSide src;
};

// Both index tensors as packed int64s, the destination's first, wherever the layers need them.
// Entries that are out of range are skipped.
struct BlockIndices {
  int64_t entries;
  std::map<int, Address> by_device;
};

// The GPU whose kernel can reach both sides, or else kHost, which then needs the indices.
int device_for(Executor& executor, const Layer& layer);

// Layers act in order, and each reads all of its source blocks first.
void copy_blocks(Executor& executor, std::span<const Layer> layers, const BlockIndices& indices,
                 bool non_blocking);

}  // namespace blit::link
