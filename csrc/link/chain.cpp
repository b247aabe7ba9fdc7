#include "csrc/link/chain.h"

#include "csrc/link/dma.h"

namespace blit::link {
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

int64_t elements_per_piece(const Pair& sides, int64_t most) {
  if (sides.count <= most) return sides.count;
  const int64_t slab = std::max(largest_slab(sides.dst, most), largest_slab(sides.src, most));
  // A round number of slabs keeps later pieces as aligned as the first.
  constexpr int64_t kRound = 64;
  const int64_t slabs = most / slab;
  return slab * (slabs >= kRound ? slabs / kRound * kRound : slabs);
}

}  // namespace

Layout as_seen_from(Queue queue, Site site, Layout layout) {
  if (!queue.on_host()) layout.data += site.mapping_offset;
  return layout;
}

Chain::Chain(Executor& executor, const Pair& sides, Element wire, int64_t max_piece_bytes,
             const std::optional<Staging>& staging)
    : executor_(executor), count_(sides.count), wire_(wire), staging_(staging) {
  const Limits& limits = executor.limits();
  int64_t max_slots = limits.slots;
  if (staging) {
    max_slots = std::min(max_slots, staging->span.bytes() / wire.width());
    max_piece_bytes = std::min(max_piece_bytes, staging->span.bytes() / max_slots);
  }
  const int64_t even_share = count_ * wire.width() / limits.min_pieces;
  const int64_t piece_bytes =
      std::min(max_piece_bytes, std::max(even_share, limits.min_piece_bytes));
  piece_count_ = elements_per_piece(sides, std::max<int64_t>(piece_bytes / wire.width(), 1));
  slot_bytes_ = piece_count_ * wire.width();
  slots_ = static_cast<int>(std::min(max_slots, ceil_div(count_, piece_count_)));
}

Station Chain::ring(Site site) const {
  return {site, {executor_.runtime().allocate(site, slots_ * slot_bytes_), wire_, {}}, true};
}

Station Chain::pinned_ring() const {
  if (staging_) return {staging_->site, {staging_->span.begin, wire_, {}}, true};
  return ring({kHost, Memory::Pinned});
}

// A piece holds its slot for the whole way, so its trips out and back can share one ring.
Station Chain::scratch_on(int device) {
  for (const Station& station : scratch_) {
    if (station.site.device == device) return station;
  }
  return scratch_.emplace_back(ring(Site::gpu(device)));
}

void Chain::add(Mover mover, Queue queue, const Station& dst, const Station& src) {
  hops_.push_back({mover, queue, dst, src});
}

bool Chain::is_small() const {
  return count_ * wire_.width() <= executor_.limits().mapped_kernel_bytes;
}

bool Chain::needs_kernel(const Station& tensor, const Station& pinned) const {
  return !pinned.is_ring || !(tensor.layout.element == wire_) || !tensor.repeats.empty() ||
         !dma_pays(tensor.layout, count_, executor_.limits());
}

void Chain::add_download(const Station& pinned, const Station& tensor) {
  const int device = tensor.site.device;
  if (!needs_kernel(tensor, pinned)) return add(Mover::Dma, {device}, pinned, tensor);
  if (pinned.is_ring && is_small()) return add(Mover::Copy, {device}, pinned, tensor);
  const Station scratch = scratch_on(device);
  add(Mover::Copy, {device}, scratch, tensor);
  add(Mover::Dma, {device, Lane::Out}, pinned, scratch);
}

void Chain::add_upload(const Station& tensor, const Station& pinned) {
  const int device = tensor.site.device;
  if (!needs_kernel(tensor, pinned)) return add(Mover::Dma, {device}, tensor, pinned);
  // A broadcast would read the same bytes over the link again and again.
  if (pinned.is_ring && is_small() && tensor.repeats.empty()) {
    return add(Mover::Copy, {device}, tensor, pinned);
  }
  const Station scratch = scratch_on(device);
  add(Mover::Dma, {device, Lane::In}, scratch, pinned);
  add(Mover::Copy, {device}, tensor, scratch);
}

void Chain::add_exchange(const Station& tensor, const Station& pinned) {
  const int device = tensor.site.device;
  if (pinned.is_ring && is_small()) return add(Mover::Swap, {device}, tensor, pinned);
  const Station scratch = scratch_on(device);
  add(Mover::Dma, {device, Lane::In}, scratch, pinned);
  add(Mover::Swap, {device}, tensor, scratch);
  add(Mover::Dma, {device, Lane::Out}, pinned, scratch);
}

void Chain::run() {
  std::vector<Stage> stages;
  stages.reserve(hops_.size());
  for (const Hop& hop : hops_) {
    stages.push_back({hop.queue, [this, &hop](Queue queue, int64_t piece, int slot) {
                        issue(hop, queue, piece, slot);
                      }});
  }
  executor_.pipeline(stages, ceil_div(count_, piece_count_), slots_);
}

void Chain::issue(const Hop& hop, Queue queue, int64_t piece, int slot) const {
  const int64_t begin = piece * piece_count_;
  const int64_t end = std::min(begin + piece_count_, count_);
  const auto in_slot = [&](const Station& ring, int64_t position, int64_t count) {
    const Address start = ring.layout.data + slot * slot_bytes_;
    return Layout::contiguous(start + (position - begin) * wire_.width(), wire_, count);
  };
  if (hop.dst.is_ring && hop.src.is_ring) {
    const int64_t count = end - begin;
    return move(hop, queue,
                {in_slot(hop.dst, begin, count), in_slot(hop.src, begin, count), count});
  }
  const Station& tensor = hop.dst.is_ring ? hop.src : hop.dst;
  for_each_part(tensor.layout, begin, end, [&](const Layout& part, int64_t position) {
    const int64_t count = part.count();
    move(hop, queue,
         hop.dst.is_ring ? Pair{in_slot(hop.dst, position, count), part, count}
                         : Pair{part, in_slot(hop.src, position, count), count});
  });
}

void Chain::move(const Hop& hop, Queue queue, Pair pair) const {
  if (hop.mover == Mover::Dma) {
    return issue_dma(executor_, queue, pair, hop.dst.site.device, hop.src.site.device);
  }
  for (const Axis& axis : hop.dst.repeats) {
    pair.dst.add_outer_axis(axis.size, axis.stride);
    pair.src.add_outer_axis(axis.size, 0);
    pair.count *= axis.size;
  }
  pair.dst = as_seen_from(queue, hop.dst.site, pair.dst);
  pair.src = as_seen_from(queue, hop.src.site, pair.src);
  if (hop.mover == Mover::Swap) return executor_.swap(queue, pair);
  executor_.copy(queue, pair);
}

}  // namespace blit::link
