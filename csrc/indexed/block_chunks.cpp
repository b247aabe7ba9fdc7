#include "csrc/indexed/block_chunks.h"

#include "csrc/indexed/block_batch.h"

namespace blit {

BlockChunks::BlockChunks(Executor& executor, std::span<const Layer* const> layers,
                         const BlockIndices& indices)
    : executor_(executor), layers_(layers), indices_(indices) {
  const Layer& first = *layers.front();
  wire_ = (first.dst.site.on_host() ? first.dst : first.src).block.element;
  block_bytes_ = first.src.block.count() * wire_.width();
  const int64_t chunk_bytes =
      ring_chunk_bytes(executor.limits(), std::ssize(layers) * indices.entries * block_bytes_);
  const int64_t blocks = std::max<int64_t>(chunk_bytes / block_bytes_, 1);
  chunk_entries_ = std::min(blocks, indices.entries);
  chunk_layers_ = std::min<int64_t>(blocks / chunk_entries_, std::ssize(layers));
}

int64_t BlockChunks::count() const {
  return ceil_div<int64_t>(std::ssize(layers_), chunk_layers_) * chunks_per_layer();
}

BlockChunks::Part BlockChunks::part_of(int64_t chunk) const {
  const int64_t layer = chunk / chunks_per_layer() * chunk_layers_;
  const int64_t entry = chunk % chunks_per_layer() * chunk_entries_;
  return {layers_.subspan(layer, std::min<int64_t>(chunk_layers_, std::ssize(layers_) - layer)),
          entry, std::min(chunk_entries_, indices_.entries - entry)};
}

int64_t BlockChunks::bytes_of(int64_t chunk) const {
  const Part part = part_of(chunk);
  return std::ssize(part.layers) * part.entries * block_bytes_;
}

void BlockChunks::move(const Move& move, int64_t chunk) const {
  const Part part = part_of(chunk);
  cpu::BlockBatch batch =
      block_batch(part.layers, indices_, move.queue, part.first_entry, part.entries);
  // The slot takes the place of the far end, but keeps its indices, so both moves skip alike.
  (move.to_slot ? batch.block.dst : batch.block.src) =
      Layout::contiguous(0, wire_, batch.block.count);
  BlockIndex& slot = move.to_slot ? batch.dst : batch.src;
  slot.stride = block_bytes_;
  slot.packed = true;
  Address start = move.slot;
  for (LayerOrigin& layer : batch.layers) {
    (move.to_slot ? layer.dst : layer.src) = start;
    start += part.entries * block_bytes_;
  }
  issue_blocks(executor_, move.queue, std::move(batch), move.slot_device == kHost);
}

}  // namespace blit
