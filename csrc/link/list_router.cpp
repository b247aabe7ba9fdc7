#include "csrc/link/list_router.h"

#include "csrc/core/overlap.h"
#include "csrc/link/dma.h"
#include "csrc/link/list_cargo.h"
#include "csrc/link/routes.h"

namespace blit::link {

ListRouter::Way ListRouter::way_of(const Entry& entry) const {
  if (action_.action == Action::Copy && entry.dst.intersects(entry.src)) {
    const Pair pair = entry.pair();
    if (overlap(pair.dst, pair.src) != Overlap::No) return Way::Alone;
  }
  if (entry.dst_site.device == entry.src_site.device) return Way::Local;
  if (!entry.crosses_host_link()) return Way::Peer;
  const End host = entry.host_end();
  if (entry.site(host).memory != Memory::Pinned) return Way::Ring;

  // One kernel keeps both directions of the link busy, with no pipeline to fill and drain.
  if (action_.action == Action::Swap) return Way::Mapped;
  const Limits& limits = executor_.limits();
  if (entry.count * entry.element(host).width() < limits.min_list_dma_bytes) return Way::Mapped;
  const Ordered work = in_memory_order(entry.pair(), host);
  if (!work.repeats.empty()) return Way::Alone;
  if (dma_pays(work.pair, limits)) return Way::Dma;
  return dma_pays(layout_of(work.pair, host), work.pair.count, limits) ? Way::PinnedPipeline
                                                                       : Way::Mapped;
}

// Beside the kernel for the small entries, transfers leave no gaps on the link.
Queue ListRouter::dma_lane(const Group& group) {
  return {group.entries.front()->gpu(), group.src.on_host() ? Lane::In : Lane::Out};
}

int64_t ListRouter::piece_bytes(const Group& group, End wire) const {
  const Limits& limits = executor_.limits();
  return std::max(ring_piece_bytes(limits, ListCargo::bytes_of(group.entries, wire)),
                  limits.min_list_piece_bytes);
}

void ListRouter::run(Wave wave) {
  std::vector<Group> groups;
  for (const Entry& entry : wave) {
    const Way way = way_of(entry);
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Group& candidate) {
      return candidate.way == way && candidate.dst.device == entry.dst_site.device &&
             candidate.src.device == entry.src_site.device &&
             candidate.dst.memory == entry.dst_site.memory &&
             candidate.src.memory == entry.src_site.memory;
    });
    if (group == groups.end())
      group = groups.insert(group, {way, entry.dst_site, entry.src_site, {}});
    group->entries.push_back(&entry);
  }
  // Those that keep the host busy go last, beside the others.
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Group& a, const Group& b) { return a.way < b.way; });
  std::vector<Queue> lanes;
  for (const Group& group : groups) {
    if (group.way == Way::Dma) lanes.push_back(dma_lane(group));
    if (group.way != Way::Local) lanes.push_back({group.entries.front()->gpu()});
  }
  executor_.with_lanes(lanes, [&] {
    for (auto group = groups.begin(); group != groups.end(); ++group) {
      try {
        run(*group);
      } catch (...) {
        if (mover() == Mover::Swap) swap_back({groups.begin(), group});
        throw;
      }
    }
  });
}

// A group that is refused its scratch has not started. A list that is half swapped, though, would
// leave its caller no way to tell which tensor has which values.
void ListRouter::swap_back(std::span<const Group> groups) {
  release_rings();  // Then this needs no more memory than it had the first time.
  for (const Group& group : groups) run(group);
}

void ListRouter::run(const Group& group) {
  Runtime& runtime = executor_.runtime();
  const Entry& first = *group.entries.front();
  switch (group.way) {
    case Way::Local:
      runtime.announce(group.dst.on_host() ? "cpu" : "gpu");
      return run_batch(group, {group.dst.device}, false);
    case Way::Alone:
      for (const Entry* entry : group.entries) {
        copy(executor_, {entry->pair(), entry->dst_site, entry->src_site, true});
      }
      return;
    case Way::Dma:
      runtime.announce("dma");
      for (const Entry* entry : group.entries) {
        issue_dma(executor_, dma_lane(group), in_memory_order(entry->pair(), first.host_end()).pair,
                  group.dst.device, group.src.device);
      }
      return;
    case Way::Mapped:
      runtime.announce("mapped kernel");
      return run_batch(group, {first.gpu()}, true);
    case Way::PinnedPipeline: return run_pinned_pipeline(group);
    case Way::Ring: return run_ring(group);
    case Way::Peer: return run_between_gpus(group);
  }
}

void ListRouter::run_batch(const Group& group, Queue queue, bool over_link) {
  Batcher batcher(executor_, queue, action_, {.over_link = over_link});
  for (const Entry* entry : group.entries) {
    const Address dst = as_seen_from(queue, entry->dst_site, entry->dst.begin);
    const Address src = as_seen_from(queue, entry->src_site, entry->src.begin);
    if (entry->strided == nullptr) {
      batcher.add(entry->dst_element, entry->src_element, {dst, src, entry->count});
      continue;
    }
    Pair pair = *entry->strided;
    pair.dst.data = dst;
    pair.src.data = src;
    batcher.add(pair);
  }
  batcher.flush();
}

void ListRouter::run_pinned_pipeline(const Group& group) {
  executor_.runtime().announce("pinned pipeline");
  const End host = group.entries.front()->host_end();
  const ListCargo cargo(executor_, group.entries, host, executor_.limits().pinned_piece_bytes);
  Chain chain(executor_, cargo);
  chain.add_link(mover(), {group.dst, End::Dst}, {group.src, End::Src});
  chain.run();
}

// Two rings are all the pinned scratch that a call may hold.
void ListRouter::make_room_for_ring() {
  if (rings_.size() == 2) release_rings();
}

void ListRouter::release_rings() {
  for (const UsedRing& ring : rings_) {
    executor_.runtime().synchronize({ring.device});
    executor_.runtime().release(ring.address);
  }
  rings_.clear();
}

void ListRouter::run_ring(const Group& group) {
  executor_.runtime().announce("ring");
  const Entry& first = *group.entries.front();
  const End host = first.host_end();
  const ListCargo cargo(executor_, group.entries, host, piece_bytes(group, host));
  make_room_for_ring();
  Chain chain(executor_, cargo);
  rings_.push_back({chain.add_ring(mover(), group.dst, group.src), first.gpu()});
  if (first.site(host).memory == Memory::PartlyPinned)
    executor_.runtime().synchronize({first.gpu()});
  chain.run();
}

void ListRouter::run_between_gpus(const Group& group) {
  if (executor_.runtime().peer_access(group.src.device, group.dst.device) == PeerAccess::Direct) {
    executor_.runtime().announce("peer kernel");
    return executor_.on_one_stream(group.src.device, group.dst.device,
                                   [&](Queue queue) { run_batch(group, queue, false); });
  }
  const ListCargo cargo(executor_, group.entries, End::Src, piece_bytes(group, End::Src));
  make_room_for_ring();
  rings_.push_back({relay(executor_, cargo, mover(), group.dst, group.src), group.dst.device});
}

}  // namespace blit::link
