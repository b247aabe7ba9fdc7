#include "csrc/lists/list_router.h"

#include <map>

#include "csrc/exec/dma.h"
#include "csrc/lists/list_chunks.h"
#include "csrc/routes/choose_route.h"
#include "csrc/routes/routes.h"

namespace blit {
namespace {

struct Group {
  std::optional<Route> route;  // None for entries that must each be a transfer of its own.
  bool by_engines;  // Flat entries across the link, which the copy engines carry with no kernel.
  std::vector<const Entry*> entries;

  const Entry& first() const { return *entries.front(); }
  bool takes(const Entry& entry) const {
    const auto alike = [](Site a, Site b) { return a.device == b.device && a.memory == b.memory; };
    return alike(first().dst_site, entry.dst_site) && alike(first().src_site, entry.src_site);
  }
};

class ListRouter {
 public:
  ListRouter(Executor& executor, ListAction action) : executor_(executor), action_(action) {}

  void run(Wave wave) {
    const std::vector<Group> groups = group_by_route(wave);
    std::vector<Queue> queues;
    for (const Group& group : groups) {
      if (group.route == Route::Dma) queues.push_back(dma_stream(group));
      // So that a failure leaves nothing running on either.
      queues.insert(queues.end(),
                    {{group.first().dst_site.device}, {group.first().src_site.device}});
    }
    executor_.with_side_streams(queues, [&] {
      for (auto group = groups.begin(); group != groups.end(); ++group) {
        try {
          run(*group);
        } catch (...) {
          if (swaps()) swap_back({groups.begin(), group});
          throw;
        }
      }
    });
  }

 private:
  bool swaps() const { return action_.action == Action::Swap; }

  // Beside the kernel for the small entries, transfers leave no gaps on the link. The background
  // has no such kernel, and there the change of streams would leave one between its calls.
  Queue dma_stream(const Group& group) const {
    const Entry& first = group.first();
    if (executor_.runtime().is_in_background()) return {first.gpu()};
    return {first.gpu(), first.src_site.on_host() ? StreamRole::In : StreamRole::Out};
  }

  Transfer transfer_of(const Entry& entry) const {
    return {entry.pair(), entry.dst_site, entry.src_site, /*non_blocking=*/true,
            swaps() ? TransferKind::Swap : TransferKind::Copy};
  }

  // One kernel keeps both directions of the link busy, with no pipeline to fill and drain.
  bool shares_a_mapped_kernel(const Entry& entry) const {
    const Limits& limits = executor_.limits();
    const int64_t bytes = entry.count * entry.element(entry.host_end()).width();
    if (entry.strided == nullptr && takes_vectors(action_.action, entry.conversion, entry.run()))
      return swaps() || bytes < limits.min_list_dma_bytes;
    // A larger one's kernel would fill the GPU while it waits for the link.
    return bytes <= limits.mapped_kernel_bytes;
  }

  // Where entries share a launch or a ring, the shortcuts of a small transfer would only add steps.
  // The other entries go as they would alone.
  std::optional<Route> route_of(const Entry& entry) const {
    const PeerAccess peers =
        executor_.peer_access(entry.dst_site, entry.dst.begin, entry.src_site, entry.src.begin);
    const auto alone = [&] { return choose_route(transfer_of(entry), peers, executor_.limits()); };
    if (action_.action == Action::Copy && entry.dst.intersects(entry.src) &&
        alone() <= Route::Temporary) {
      return std::nullopt;
    }
    const Route shared = kernel_route(entry.dst_site, entry.src_site, peers);
    if (shared == Route::PeerKernel || peers == PeerAccess::ByDriver) return alone();
    if (shared != Route::MappedKernel || shares_a_mapped_kernel(entry)) return shared;
    const bool broadcasts = !in_memory_order(entry.pair(), entry.host_end()).repeats.empty();
    return broadcasts ? std::nullopt : std::optional(alone());
  }

  bool suits_engines(const Entry& entry) const {
    return action_.action == Action::Copy && entry.crosses_host_link() && entry.is_flat() &&
           !entry.dst.intersects(entry.src);
  }

  // A kernel would wait behind the program's own, so it has to be much quicker and able to start.
  // A graph keeps it for all, since there each transfer would be a node.
  int64_t least_bytes_for_engines(Wave wave, int gpu) const {
    Runtime& runtime = executor_.runtime();
    if (runtime.capturing(gpu)) return INT64_MAX;
    const Limits& limits = executor_.limits();
    const int64_t tiny = std::ranges::count_if(wave, [&](const Entry& entry) {
      return suits_engines(entry) && entry.gpu() == gpu &&
             entry.dst.bytes() < limits.min_engine_entry_bytes;
    });
    return tiny >= limits.min_kernel_entries && runtime.can_spare_a_kernel(gpu)
               ? limits.min_engine_entry_bytes
               : 0;
  }

  std::vector<Group> group_by_route(Wave wave) const {
    std::vector<Group> groups;
    std::map<int, int64_t> least_bytes;  // By GPU.
    for (const Entry& entry : wave) {
      const int gpu = entry.gpu();
      if (suits_engines(entry) && !least_bytes.contains(gpu))
        least_bytes[gpu] = least_bytes_for_engines(wave, gpu);
      const bool by_engines = suits_engines(entry) && entry.dst.bytes() >= least_bytes[gpu];
      const bool is_direct = by_engines && entry.site(entry.host_end()).memory == Memory::Pinned;
      const std::optional<Route> route = is_direct ? Route::Dma : route_of(entry);
      const auto group = std::ranges::find_if(groups, [&](const Group& other) {
        return other.route == route && other.by_engines == by_engines && other.takes(entry);
      });
      (group != groups.end() ? *group : groups.emplace_back(Group{route, by_engines, {}}))
          .entries.push_back(&entry);
    }
    std::ranges::stable_sort(
        groups, {}, [](const Group& group) { return std::pair(!group.by_engines, group.route); });
    return groups;
  }

  // A group that is refused its scratch has not started. A list that is half swapped, though, would
  // leave its caller no way to tell which tensor has which values.
  void swap_back(std::span<const Group> groups) {
    for (const Group& group : groups) {
      // With its first ring free again, this needs no more memory than it had before.
      if (group.route == Route::Ring || group.route == Route::HostRelay)
        executor_.runtime().synchronize({group.first().gpu()});
    }
    for (const Group& group : groups) run(group);
  }

  void run(const Group& group) {
    if (!group.route) {
      for (const Entry* entry : group.entries) run_transfer(executor_, transfer_of(*entry));
      return;
    }
    executor_.runtime().announce(name_of(*group.route));
    const Entry& first = group.first();
    switch (*group.route) {
      case Route::Dma: return run_dmas(group, dma_stream(group));
      case Route::PinnedPipeline: return run_pinned_pipeline(group, MoveKind::Dma);
      case Route::ThinRows: return run_pinned_pipeline(group, MoveKind::ThinRows);
      case Route::Ring:
        return run_ring(executor_, transfer_of(first), ring_chunks(group, first.host_end()));
      case Route::HostRelay:
        return run_relay(executor_, transfer_of(first), ring_chunks(group, End::Src));
      case Route::PeerDma:
      case Route::PeerKernel:
        return executor_.on_one_stream(first.src_site.device, first.gpu(), [&](Queue queue) {
          group.route == Route::PeerDma ? run_dmas(group, queue) : run_batch(group, queue);
        });
      case Route::Gpu:
      case Route::Cpu:
      case Route::MappedKernel: return run_batch(group, {first.gpu()});
      case Route::None:
      case Route::Temporary:
      case Route::HostPacking: throw std::logic_error("blit: a route that entries cannot share");
    }
  }

  void run_dmas(const Group& group, Queue queue) {
    if (group.by_engines) {
      std::vector<Dma> dmas;
      dmas.reserve(group.entries.size());
      for (const Entry* entry : group.entries) {
        dmas.push_back({entry->dst.begin, entry->src.begin, entry->dst_site.device,
                        entry->src_site.device, entry->dst.bytes()});
      }
      return executor_.runtime().transfer_all(queue, dmas);
    }
    for (const Entry* entry : group.entries) {
      issue_dma(executor_, queue, in_memory_order(entry->pair(), entry->host_end()).pair,
                entry->dst_site.device, entry->src_site.device);
    }
  }

  void run_batch(const Group& group, Queue queue) {
    Batcher batcher(executor_, queue, action_, {.over_link = group.route == Route::MappedKernel});
    for (const Entry* entry : group.entries) {
      const Address dst = as_seen_from(queue, entry->dst_site, entry->dst.begin);
      const Address src = as_seen_from(queue, entry->src_site, entry->src.begin);
      if (entry->strided == nullptr) {
        batcher.add(entry->conversion, {dst, src, entry->count});
        continue;
      }
      Pair pair = *entry->strided;
      pair.dst.data = dst;
      pair.src.data = src;
      batcher.add(pair);
    }
    batcher.flush();
  }

  void run_pinned_pipeline(const Group& group, MoveKind over_link) {
    const Transfer first = transfer_of(group.first());
    const ListChunks chunks(executor_, group.entries, first.host_end(),
                            executor_.limits().pinned_chunk_bytes);
    Pipeline pipeline(executor_, chunks);
    pipeline.add_link(first.move_kind(), {first.dst, End::Dst}, {first.src, End::Src}, over_link);
    pipeline.run();
  }

  ListChunks ring_chunks(const Group& group, End wire) const {
    const Limits& limits = executor_.limits();
    // In the background, the next call's chunks overlap this one's last.
    const int64_t parts = executor_.runtime().is_in_background() ? 2 : 1;
    const int64_t bytes =
        ring_chunk_bytes(limits, parts * ListChunks::bytes_of(group.entries, wire));
    return {executor_, group.entries, wire, std::max(bytes, limits.min_list_chunk_bytes),
            group.by_engines};
  }

  Executor& executor_;
  ListAction action_;
};

}  // namespace

void run_wave(Executor& executor, ListAction action, Wave wave) {
  ListRouter(executor, action).run(wave);
}

}  // namespace blit
