// A list's entries between two sites, packed end to end into shared chunks.
#pragma once

#include <span>

#include "csrc/lists/entry.h"

namespace blit {

class ListChunks final : public Chunks {
 public:
  // The slots hold the elements of the end `wire`, in its memory's order. `by_engines` sends flat
  // entries straight to their places.
  ListChunks(Executor& executor, std::span<const Entry* const> entries, End wire,
             int64_t chunk_bytes, bool by_engines = false);

  static int64_t bytes_of(std::span<const Entry* const> entries, End end);

  int64_t count() const override { return static_cast<int64_t>(chunks_.size()); }
  int64_t bytes_of(int64_t chunk) const override { return chunks_[chunk].bytes; }
  int64_t slot_bytes() const override { return slot_bytes_; }
  bool dma_suffices(End /*end*/) const override { return by_engines_; }
  bool has_many_transfers() const override { return true; }
  bool reads_once() const override { return true; }
  bool has_gaps() const override { return has_gaps_; }
  void move(const Move& move, int64_t chunk) const override;
  std::vector<Span> spans(End end, int64_t chunk, int sparsest) const override;

 private:
  struct Segment {
    const Entry* entry;
    const Pair* strided;
    int64_t begin;
    int64_t end;
    int64_t offset;  // In the slot.
  };
  struct Chunk {
    std::vector<Segment> segments;
    int64_t bytes = 0;
  };

  const Pair* in_wire_order(const Entry& entry);

  Executor& executor_;
  End wire_;
  bool by_engines_;
  std::vector<Chunk> chunks_;
  std::forward_list<Pair> layouts_;
  int64_t slot_bytes_ = 0;
  bool has_gaps_ = false;
};

}  // namespace blit
