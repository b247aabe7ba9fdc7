#include "csrc/exec/pair_chunks.h"

#include "csrc/core/formula.h"
#include "csrc/exec/dma.h"

namespace blit {
namespace {

// The largest whole number of the layout's inner axes that fits.
int64_t largest_slab(const Layout& layout, int64_t most) {
  int64_t slab = 1;
  for (const Axis& axis : layout.axes) {
    if (axis.size > most / slab) break;
    slab *= axis.size;
  }
  return slab;
}

// Chunks end on both sides' rows where they can, so that each is one box.
int64_t elements_per_chunk(const Pair& pair, int64_t most) {
  if (pair.count <= most) return pair.count;
  const int64_t slab = std::max(largest_slab(pair.dst, most), largest_slab(pair.src, most));
  // A round number of slabs keeps later chunks as aligned as the first.
  constexpr int64_t kRound = 64;
  const int64_t slabs = most / slab;
  return slab * (slabs >= kRound ? slabs / kRound * kRound : slabs);
}

}  // namespace

void add_spans(std::vector<Span>& spans, const Layout& layout, int64_t begin, int64_t end,
               int sparsest) {
  for_each_part(layout, begin, end, [&](const Layout& part, int64_t /*position*/) {
    if (part.span().bytes() <= part.count() * part.element.width() * sparsest)
      spans.push_back(part.span());
  });
}

PairChunks::PairChunks(Executor& executor, const Ordered& work, End wire, int64_t chunk_bytes)
    : executor_(executor),
      work_(work),
      wire_end_(wire),
      wire_(layout_of(work.pair, wire).element),
      chunk_count_(
          elements_per_chunk(work.pair, std::max<int64_t>(chunk_bytes / wire_.width(), 1))),
      formula_(work.pair.formula && wire == End::Dst
                   ? std::make_shared<const Formula>(work.pair.formula->packed())
                   : work.pair.formula) {}

int64_t PairChunks::bytes_of(int64_t chunk) const {
  return std::min(chunk_count_, work_.pair.count - chunk * chunk_count_) * wire_.width();
}

bool PairChunks::dma_suffices(End end) const {
  const bool converts = end != wire_end_ && !work_.pair.conversion().moves_bits();
  return !converts && (end == End::Src || reads_once()) &&
         dma_pays(layout_of(work_.pair, end), work_.pair.count, executor_.limits());
}

std::vector<Span> PairChunks::spans(End end, int64_t chunk, int sparsest) const {
  std::vector<Span> found;
  add_spans(found, layout_of(work_.pair, end), chunk * chunk_count_,
            std::min((chunk + 1) * chunk_count_, work_.pair.count), sparsest);
  return found;
}

void PairChunks::move(const Move& move, int64_t chunk) const {
  const int64_t begin = chunk * chunk_count_;
  const int64_t end = std::min(begin + chunk_count_, work_.pair.count);
  for_each_part(
      layout_of(work_.pair, move.end), begin, end, [&](const Layout& part, int64_t position) {
        const Address packed = move.slot + (position - begin) * wire_.width();
        Pair pair = move.pair(part, Layout::contiguous(packed, wire_, part.count()));
        if (move.is_transfer()) return move.issue_transfer(executor_, pair);
        if (move.kind == MoveKind::Swap) return executor_.swap(move.queue, pair);
        for (int i = 0; move.end == End::Dst && i < work_.repeats.size(); ++i) {
          const Axis& axis = work_.repeats[i];
          pair.dst.add_outer_axis(axis.size, axis.stride);
          pair.src.add_outer_axis(axis.size, 0);
          pair.count *= axis.size;
        }
        if (formula_ && move.end != wire_end_) {
          pair.formula = formula_;
          pair.formula_offset =
              move.to_slot ? position : (part.data - work_.pair.dst.data) / part.element.width();
        }
        executor_.copy(move.queue, pair, move.streaming);
      });
}

}  // namespace blit
