#include "csrc/lists/unpack.h"

#include "csrc/cpu/packing.h"
#include "csrc/cuda/kernels.h"
#include "csrc/routes/routes.h"

namespace blit {
namespace {

using packing::kSlabCount;
using packing::SlabRun;

constexpr Element kUnpacked{DType::BFloat16};

// Consecutive slabs of one entry.
struct Piece {
  const Unpacking* entry;
  int64_t first;
  int64_t end;

  Span packed() const {
    return {entry->packed + entry->starts[first], entry->packed + entry->starts[end]};
  }
  int64_t position() const { return first * kSlabCount; }
  int64_t count() const { return std::min(end * kSlabCount, entry->dst.count()) - position(); }
  bool needs_scratch() const {
    const Layout& dst = entry->dst;
    return !(dst.element == kUnpacked) || !dst.is_contiguous() ||
           dst.data % packing::kAlignment != 0;
  }
};

// The entries' slabs, in chunks of about so many bytes. All have one pair of sites.
class PackedChunks final : public Chunks {
 public:
  PackedChunks(Executor& executor, std::span<const Unpacking> entries, int64_t chunk_bytes)
      : executor_(executor) {
    int64_t scratch_count = 0;
    for (const Unpacking& entry : entries) {
      for (int64_t slab = 0, slabs = packing::slabs_of(entry.dst.count()); slab < slabs;) {
        const Piece piece =
            add_start_of({&entry, slab, std::min(slab + SlabRun::kMaxSlabs, slabs)}, chunk_bytes);
        if (piece.needs_scratch()) scratch_count = std::max(scratch_count, piece.count());
        slab = piece.end;
      }
    }
    if (scratch_count > 0)
      scratch_ =
          executor.runtime().allocate(Site::plain(entries[0].dst_site.device), 2 * scratch_count);
  }
  PackedChunks(const PackedChunks&) = delete;
  PackedChunks& operator=(const PackedChunks&) = delete;
  ~PackedChunks() override {
    if (scratch_ != 0) executor_.runtime().release(scratch_);
  }

  int64_t count() const override { return std::ssize(chunks_); }
  int64_t bytes_of(int64_t chunk) const override { return chunks_[chunk].bytes; }
  int64_t slot_bytes() const override { return slot_bytes_; }
  bool dma_suffices(End end) const override { return end == End::Src; }
  bool reads_once() const override { return false; }
  bool has_gaps() const override { return false; }

  void move(const Move& move, int64_t chunk) const override {
    Address slot = move.slot;
    for (const Piece& piece : chunks_[chunk].pieces) {
      const int64_t bytes = piece.packed().bytes();
      const Pair flat = move.pair(Layout::contiguous(piece.packed().begin, {}, bytes),
                                  Layout::contiguous(slot, {}, bytes));
      if (move.end == End::Dst) {
        unpack(move.queue, piece, slot);
      } else if (move.is_transfer()) {
        move.issue_transfer(executor_, flat);
      } else {
        executor_.copy(move.queue, flat, move.streaming);
      }
      slot += bytes;
    }
  }

  std::vector<Span> spans(End /*end*/, int64_t chunk, int /*sparsest*/) const override {
    std::vector<Span> all;
    for (const Piece& piece : chunks_[chunk].pieces) all.push_back(piece.packed());
    return all;
  }

  void unpack_where_they_lie(Queue queue) const {
    for (const Chunk& chunk : chunks_) {
      for (const Piece& piece : chunk.pieces) unpack(queue, piece, piece.packed().begin);
    }
  }

 private:
  struct Chunk {
    std::vector<Piece> pieces;
    int64_t bytes = 0;
  };

  // As many slabs as the chunk has room for, and at least one.
  Piece add_start_of(Piece piece, int64_t chunk_bytes) {
    const int64_t* const starts = piece.entry->starts;
    const auto fits = [&](int64_t end) {
      return end - starts[piece.first] <= chunk_bytes - chunks_.back().bytes;
    };
    if (chunks_.empty() || !fits(starts[piece.first + 1])) chunks_.emplace_back();
    piece.end =
        std::partition_point(starts + piece.first + 2, starts + piece.end + 1, fits) - 1 - starts;
    slot_bytes_ = std::max(slot_bytes_, chunks_.back().bytes += piece.packed().bytes());
    return chunks_.back().pieces.emplace_back(piece);
  }

  void unpack(Queue queue, const Piece& piece, Address slabs) const {
    const Layout& dst = piece.entry->dst;
    const int64_t* const starts = piece.entry->starts + piece.first;
    SlabRun run{piece.needs_scratch() ? scratch_ : dst.data + 2 * piece.position(),
                slabs,
                static_cast<int>(piece.count()),
                {}};
    for (int64_t i = 0; i <= piece.end - piece.first; ++i) run.starts[i] = starts[i] - starts[0];
    Job job = gpu_job("unpack", 1, [&](const auto& launcher) { cuda::run(run, launcher); });
    job.on_host = [run](cpu::ParallelFor threads) { cpu::run(run, threads); };
    executor_.runtime().run(queue, job);
    if (!piece.needs_scratch()) return;
    for_each_part(dst, piece.position(), piece.position() + run.count,
                  [&](const Layout& part, int64_t position) {
                    const Address from = scratch_ + 2 * (position - piece.position());
                    executor_.copy(queue, {part, Layout::contiguous(from, kUnpacked, part.count()),
                                           part.count()});
                  });
  }

  Executor& executor_;
  std::vector<Chunk> chunks_;
  int64_t slot_bytes_ = 0;
  Address scratch_ = 0;
};

void unpack_alike(Executor& executor, std::span<const Unpacking> entries, bool non_blocking) {
  const Transfer transfer{{}, entries[0].dst_site, entries[0].packed_site, non_blocking};
  const Limits& limits = executor.limits();
  if (!transfer.crosses_host_link()) {
    return PackedChunks(executor, entries, INT64_MAX).unpack_where_they_lie({transfer.dst.device});
  }
  int64_t bytes = 0;
  for (const Unpacking& entry : entries)
    bytes += entry.starts[packing::slabs_of(entry.dst.count())];
  if (transfer.src.memory != Memory::Pinned) {
    return run_ring(executor, transfer,
                    PackedChunks(executor, entries, ring_chunk_bytes(limits, bytes)));
  }
  const PackedChunks chunks(executor, entries, limits.pinned_chunk_bytes);
  Pipeline pipeline(executor, chunks);
  pipeline.add_link(MoveKind::Copy, {transfer.dst, End::Dst}, {transfer.src, End::Src});
  pipeline.run();
  if (!non_blocking) executor.runtime().synchronize({transfer.gpu()});
}

}  // namespace

void unpack(Executor& executor, std::span<const Unpacking> entries, bool non_blocking) {
  for (const Unpacking& entry : entries)
    check_capture(executor, entry.dst_site, entry.packed_site, non_blocking);
  while (!entries.empty()) {
    const auto other = std::ranges::find_if(entries, [&](const Unpacking& entry) {
      return entry.dst_site.device != entries[0].dst_site.device ||
             entry.packed_site.memory != entries[0].packed_site.memory;
    });
    unpack_alike(executor, {entries.begin(), other}, non_blocking);
    entries = {other, entries.end()};
  }
}

}  // namespace blit
