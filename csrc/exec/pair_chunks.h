// One pair of tensors, cut into chunks.
#pragma once

#include "csrc/exec/pipeline.h"

namespace blit {

// For Chunks::spans(), of the positions [begin, end).
void add_spans(std::vector<Span>& spans, const Layout& layout, int64_t begin, int64_t end,
               int sparsest);

class PairChunks final : public Chunks {
 public:
  // The slots hold the elements of the end `wire`, so the conversion happens at the other.
  PairChunks(Executor& executor, const Ordered& work, End wire, int64_t chunk_bytes);

  int64_t count() const override { return ceil_div(work_.pair.count, chunk_count_); }
  int64_t bytes_of(int64_t chunk) const override;
  int64_t slot_bytes() const override { return chunk_count_ * wire_.width(); }
  bool dma_suffices(End end) const override;
  bool reads_once() const override { return work_.repeats.empty(); }
  bool has_gaps() const override { return false; }
  void move(const Move& move, int64_t chunk) const override;
  std::vector<Span> spans(End end, int64_t chunk, int sparsest) const override;

 private:
  Executor& executor_;
  const Ordered& work_;
  End wire_end_;
  Element wire_;
  int64_t chunk_count_;                     // Elements.
  std::shared_ptr<const Formula> formula_;  // For the slots, if those are its destination.
};

}  // namespace blit
