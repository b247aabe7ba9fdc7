#include "csrc/lists/list_chunks.h"

#include "csrc/lists/batcher.h"

namespace blit {
namespace {

constexpr int64_t kSegmentAlignment = 64;  // Whole vectors, and no cache line shared by threads.

}  // namespace

int64_t ListChunks::bytes_of(std::span<const Entry* const> entries, End end) {
  int64_t bytes = 0;
  for (const Entry* entry : entries)
    bytes += round_up(entry->count * entry->element(end).width(), kSegmentAlignment);
  return bytes;
}

const Pair* ListChunks::in_wire_order(const Entry& entry) {
  if (entry.strided == nullptr) return nullptr;
  const Ordered ordered = in_memory_order(*entry.strided, wire_);
  return ordered.repeats.empty() ? &layouts_.emplace_front(ordered.pair) : entry.strided;
}

ListChunks::ListChunks(Executor& executor, std::span<const Entry* const> entries, End wire,
                       int64_t chunk_bytes, bool by_engines)
    : executor_(executor), wire_(wire), by_engines_(by_engines), chunks_(1) {
  chunk_bytes = std::max(chunk_bytes / kSegmentAlignment, int64_t{1}) * kSegmentAlignment;
  for (const Entry* entry : entries) {
    const Pair* strided = in_wire_order(*entry);
    const int width = entry->element(wire).width();
    for (int64_t begin = 0; begin < entry->count;) {
      if (chunks_.back().bytes == chunk_bytes) chunks_.emplace_back();
      Chunk& chunk = chunks_.back();
      const int64_t room = chunk_bytes - chunk.bytes;
      const int64_t left = entry->count - begin;
      const int64_t count = left * width <= room ? left : room / width;
      chunk.segments.push_back({entry, strided, begin, begin + count, chunk.bytes});
      chunk.bytes += round_up(count * width, kSegmentAlignment);
      has_gaps_ |= count * width % kSegmentAlignment != 0;
      slot_bytes_ = std::max(slot_bytes_, chunk.bytes);
      begin += count;
    }
  }
}

std::vector<Span> ListChunks::spans(End end, int64_t chunk, int sparsest) const {
  constexpr int64_t kFewBytes = 64 << 10;  // One fault brings in as many of a file.
  std::vector<Span> found;
  for (const Segment& segment : chunks_[chunk].segments) {
    if (segment.entry->span(end).bytes() < kFewBytes) continue;
    add_spans(found, layout_of(segment.strided ? *segment.strided : segment.entry->pair(), end),
              segment.begin, segment.end, sparsest);
  }
  return found;
}

void ListChunks::move(const Move& move, int64_t chunk) const {
  const bool on_link = !move.queue.on_host() && move.slot_device == kHost;
  Batcher batcher(executor_, move.queue,
                  {move.kind == MoveKind::Swap ? Action::Swap : Action::Copy},
                  {on_link, move.streaming});
  std::vector<Dma> dmas;
  for (const Segment& segment : chunks_[chunk].segments) {
    const Element element = segment.entry->element(move.end);
    const Element wire = segment.entry->element(wire_);
    const Address packed = move.slot + segment.offset;
    const Address data = segment.entry->span(move.end).begin;
    const Address start = data + segment.begin * element.width();
    const int64_t count = segment.end - segment.begin;
    if (segment.strided == nullptr && move.kind == MoveKind::Dma) {
      const int device = move.end_site.device;
      const int64_t bytes = count * element.width();
      dmas.push_back(move.to_slot ? Dma{packed, start, move.slot_device, device, bytes}
                                  : Dma{start, packed, device, move.slot_device, bytes});
      continue;
    }
    if (segment.strided == nullptr && !move.is_transfer()) {
      move.to_slot ? batcher.add({wire, element}, {packed, start, count})
                   : batcher.add({element, wire}, {start, packed, count});
      continue;
    }
    const Layout layout = segment.strided != nullptr
                              ? layout_of(*segment.strided, move.end)
                              : Layout::contiguous(data, element, segment.entry->count);
    for_each_part(layout, segment.begin, segment.end, [&](const Layout& part, int64_t position) {
      const Address in_slot = packed + (position - segment.begin) * wire.width();
      const Pair pair = move.pair(part, Layout::contiguous(in_slot, wire, part.count()));
      move.is_transfer() ? move.issue_transfer(executor_, pair) : batcher.add(pair);
    });
  }
  if (!dmas.empty()) executor_.runtime().transfer_all(move.queue, dmas);
  batcher.flush();
}

}  // namespace blit
