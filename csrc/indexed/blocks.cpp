#include "csrc/indexed/blocks.h"

#include "csrc/core/overlap.h"
#include "csrc/indexed/block_batch.h"
#include "csrc/indexed/block_chunks.h"
#include "csrc/indexed/index_set.h"
#include "csrc/lists/list_router.h"
#include "csrc/routes/choose_route.h"
#include "csrc/routes/routes.h"

namespace blit {
namespace {

Route route_of(Executor& executor, const Layer& layer) {
  const auto& [dst, src] = layer;
  return kernel_route(dst.site, src.site,
                      executor.peer_access(dst.site, dst.block.data, src.site, src.block.data));
}

[[noreturn]] void no_such_route() {
  throw std::logic_error("blit: a route that blocks cannot take");
}

// The GPU whose kernel can reach both sides, or else kHost.
int device_for(Executor& executor, const Layer& layer) {
  switch (route_of(executor, layer)) {
    case Route::Cpu:
    case Route::Ring:
    case Route::HostRelay: return kHost;
    case Route::Gpu:
    case Route::MappedKernel:
    case Route::PeerKernel: return (layer.src.site.on_host() ? layer.dst : layer.src).site.device;
    default: no_such_route();
  }
}

int64_t alignment_of(const BlockSide& side) {
  const int64_t bits =
      (side.block.data + side.site.mapping_offset) | side.blocks.stride | kBestAlignment;
  return bits & -bits;
}

bool alike(const BlockSide& a, const BlockSide& b) {
  return a.block.element == b.block.element && a.blocks == b.blocks && a.packed == b.packed &&
         a.site.device == b.site.device && a.site.memory == b.site.memory &&
         alignment_of(a) == alignment_of(b) && std::ranges::equal(a.block.axes, b.block.axes);
}

class BlockCopier {
 public:
  BlockCopier(Executor& executor, const BlockIndices& indices)
      : executor_(executor), indices_(indices) {}

  void run(std::span<const Layer> layers) {
    std::vector<Layer> direct;
    for (const Layer& layer : layers) {
      if (reads_what_it_writes(layer)) {
        gather_aside(layer);
      } else {
        direct.push_back(layer);
      }
    }
    finish_those_set_aside();
    run_independent(direct);
  }

 private:
  std::span<const int64_t> host_indices(End end) const {
    const auto* both = pointer_at<const int64_t>(indices_.by_device.at(kHost));
    return {both + (end == End::Dst ? 0 : indices_.entries), static_cast<size_t>(indices_.entries)};
  }

  bool reads_what_it_writes(const Layer& layer) {
    if (overlap(layer.dst.whole(), layer.src.whole()) == Overlap::No) return false;
    const bool one_cache =
        layer.dst.block.data == layer.src.block.data && alike(layer.dst, layer.src);
    if (!one_cache || !indices_.by_device.contains(kHost)) return true;
    if (!indices_meet_) {
      IndexSet written(indices_.entries);
      for (const int64_t index : host_indices(End::Dst)) {
        if (index >= 0) written.insert(index);
      }
      indices_meet_ = std::ranges::any_of(host_indices(End::Src), [&](int64_t index) {
        return index >= 0 && written.contains(index);
      });
    }
    return *indices_meet_;
  }

  // The layer's chosen blocks go through a temporary, together with others while the scratch stays
  // modest.
  void gather_aside(const Layer& layer) {
    const Element element = layer.src.block.element;
    const int64_t count = layer.src.block.count();
    const int64_t block_bytes = count * element.width();
    const int64_t bytes = indices_.entries * block_bytes;
    const Limits& limits = executor_.limits();
    if (aside_bytes_ + bytes > limits.slots * limits.pinned_chunk_bytes) finish_those_set_aside();
    aside_bytes_ += bytes;
    executor_.runtime().announce(name_of(Route::Temporary));
    const Site site = Site::plain(device_for(executor_, layer));
    const Layout saved =
        Layout::contiguous(executor_.runtime().allocate(site, bytes), element, count);
    gathers_.push_back({{saved, {layer.dst.blocks.size, block_bytes}, site, true}, layer.src});
    scatters_.push_back({layer.dst, {saved, {layer.src.blocks.size, block_bytes}, site, true}});
  }

  void finish_those_set_aside() {
    run_independent(gathers_);
    run_independent(scatters_);
    for (const Layer& layer : gathers_) executor_.runtime().release(layer.dst.block.data);
    gathers_.clear();
    scatters_.clear();
    aside_bytes_ = 0;
  }

  void run_independent(const std::vector<Layer>& layers) {
    std::vector<std::vector<const Layer*>> groups;
    Entries entries;
    for (const Layer& layer : layers) {
      if (device_for(executor_, layer) == kHost && has_large_blocks(layer)) {
        add_each_block(entries, layer);
        continue;
      }
      auto group = std::ranges::find_if(groups, [&](const auto& members) {
        return alike(members[0]->dst, layer.dst) && alike(members[0]->src, layer.src) &&
               route_of(executor_, *members[0]) == route_of(executor_, layer);
      });
      (group == groups.end() ? groups.emplace_back() : *group).push_back(&layer);
    }
    // Those that keep the host busy go last, beside the others.
    std::stable_partition(groups.begin(), groups.end(), [&](const auto& group) {
      return device_for(executor_, *group[0]) != kHost;
    });
    for (const std::vector<const Layer*>& group : groups) run_group(group);
    run_wave(executor_, {Action::Copy}, entries.all());
  }

  // As entries of a list, these can be split between threads and between chunks.
  bool has_large_blocks(const Layer& layer) const {
    const int width = std::max(layer.dst.block.element.width(), layer.src.block.element.width());
    return layer.dst.block.count() * width > executor_.limits().max_host_block_bytes;
  }

  void add_each_block(Entries& entries, const Layer& layer) const {
    Layout dst = layer.dst.block;
    Layout src = layer.src.block;
    const auto locate = [&](Layout& block, const BlockSide& side, End end, int64_t entry) {
      const int64_t index = host_indices(end)[entry];
      if (index < 0 || index >= side.blocks.size) return false;
      block.data = side.block.data + (side.packed ? entry : index) * side.blocks.stride;
      return true;
    };
    for (int64_t entry = 0; entry < indices_.entries; ++entry) {
      if (locate(dst, layer.dst, End::Dst, entry) && locate(src, layer.src, End::Src, entry)) {
        entries.add(dst, src, dst.count(), layer.dst.site, layer.src.site);
      }
    }
  }

  void run_group(const std::vector<const Layer*>& group) {
    const Site dst = group[0]->dst.site;
    const Site src = group[0]->src.site;
    const Route route = route_of(executor_, *group[0]);
    executor_.runtime().announce(name_of(route));
    const Transfer transfer{{}, dst, src, /*non_blocking=*/true};
    const auto issue = [&](Queue queue) {
      issue_blocks(executor_, queue, block_batch(group, indices_, queue, 0, indices_.entries),
                   route == Route::MappedKernel);
    };
    switch (route) {
      case Route::Ring:
        return run_ring(executor_, transfer, BlockChunks(executor_, group, indices_));
      case Route::HostRelay:
        return run_relay(executor_, transfer, BlockChunks(executor_, group, indices_));
      case Route::PeerKernel: return executor_.on_one_stream(src.device, dst.device, issue);
      case Route::Cpu:
      case Route::Gpu:
      case Route::MappedKernel: return issue({transfer.gpu()});
      default: no_such_route();
    }
  }

  Executor& executor_;
  const BlockIndices& indices_;
  std::optional<bool> indices_meet_;
  std::vector<Layer> gathers_;
  std::vector<Layer> scatters_;
  int64_t aside_bytes_ = 0;
};

}  // namespace

void add_index_devices(Executor& executor, const Layer& layer, std::set<int>& devices) {
  const int device = device_for(executor, layer);
  devices.insert(device);
  if (device == kHost) devices.insert({layer.dst.site.device, layer.src.site.device});
}

void copy_blocks(Executor& executor, std::span<const Layer> layers, const BlockIndices& indices,
                 bool non_blocking) {
  std::forward_list<Pair> caches;
  std::vector<Entry> footprints;
  for (const Layer& layer : layers) {
    const Pair& whole = caches.emplace_front(Pair{layer.dst.whole(), layer.src.whole(), 0});
    footprints.push_back(
        {whole.dst.span(), whole.src.span(), layer.dst.site, layer.src.site, {}, 0, &whole});
  }
  BlockCopier copier(executor, indices);
  for_each_wave(executor, footprints, non_blocking, [&](Wave wave) {
    copier.run(layers.subspan(wave.data() - footprints.data(), wave.size()));
  });
}

}  // namespace blit
