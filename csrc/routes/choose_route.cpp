#include "csrc/routes/choose_route.h"

#include "csrc/core/overlap.h"
#include "csrc/exec/dma.h"

namespace blit {
namespace {

// So few bytes ride in the driver's own command, which is quicker than any kernel.
bool host_packing_pays(const Transfer& transfer, const Limits& limits) {
  const Layout& on_gpu = layout_of(transfer.pair, other_end(transfer.host_end()));
  const bool host_may_start_now =
      transfer.host().memory != Memory::Pinned || (transfer.uploads() && !transfer.non_blocking);
  // A formula's operands are on the GPU.
  return !transfer.swaps() && !transfer.staging && !transfer.pair.formula && host_may_start_now &&
         on_gpu.is_contiguous() &&
         transfer.pair.count * on_gpu.element.width() <= limits.host_packing_bytes;
}

Route choose_host_route(const Transfer& transfer, const Limits& limits) {
  const Memory memory = transfer.host().memory;
  if (transfer.kind == TransferKind::Raw && memory != Memory::Irregular) return Route::Dma;
  const auto [pair, repeats] = in_memory_order(transfer.pair, transfer.host_end());
  const Layout& on_host = layout_of(pair, transfer.host_end());
  const int64_t bytes = pair.count * on_host.element.width();

  if (!transfer.swaps() && repeats.empty()) {
    if (memory == Memory::Pinned && dma_pays(pair, limits)) return Route::Dma;
    const bool driver_wins =
        bytes <= limits.driver_pageable_bytes || (transfer.lacks_help && !transfer.staging);
    if (memory == Memory::Pageable && driver_wins && is_flat(pair)) return Route::Dma;
  }
  if (transfer.converts_on_host) return Route::Ring;
  if (host_packing_pays(transfer, limits)) return Route::HostPacking;
  if (memory != Memory::Pinned) return Route::Ring;

  // Scattered host memory is the CPU's to gather, unless the work must stay in stream order.
  const bool scattered = !dma_pays(on_host, pair.count, limits);
  if (scattered && !transfer.non_blocking && pair.count > limits.mapped_scatter_count)
    return Route::Ring;
  if (bytes <= limits.mapped_kernel_bytes && repeats.empty()) return Route::MappedKernel;
  return scattered ? Route::ThinRows : Route::PinnedPipeline;
}

// What ATen would hand to the driver goes there too: it can reach mapped memory that has not been
// opened to the other GPU, where a kernel faults.
Route choose_peer_route(const Transfer& transfer, PeerAccess peers) {
  if (transfer.kind == TransferKind::Raw && peers != PeerAccess::Faulty) return Route::PeerDma;
  if (peers == PeerAccess::None || peers == PeerAccess::Faulty) return Route::HostRelay;
  if (!transfer.swaps() && is_flat(in_memory_order(transfer.pair, End::Dst).pair))
    return Route::PeerDma;
  return kernel_route(transfer.dst, transfer.src, peers);
}

}  // namespace

const char* name_of(Route route) noexcept {
  switch (route) {
    case Route::None: return "none";
    case Route::Temporary: return "temporary";
    case Route::Cpu: return "cpu";
    case Route::Gpu: return "gpu";
    case Route::Dma: return "dma";
    case Route::MappedKernel: return "mapped kernel";
    case Route::PinnedPipeline:
    case Route::ThinRows: return "pinned pipeline";
    case Route::HostPacking: return "host packing";
    case Route::Ring: return "ring";
    case Route::PeerDma: return "peer dma";
    case Route::PeerKernel: return "peer kernel";
    case Route::HostRelay: return "host relay";
  }
  return "";
}

Route kernel_route(Site dst, Site src, PeerAccess peers) noexcept {
  if (dst.device == src.device) return dst.on_host() ? Route::Cpu : Route::Gpu;
  if (are_two_gpus(dst, src))
    return peers == PeerAccess::Direct ? Route::PeerKernel : Route::HostRelay;
  return (dst.on_host() ? dst : src).memory == Memory::Pinned ? Route::MappedKernel : Route::Ring;
}

Route choose_route(const Transfer& transfer, PeerAccess peers, const Limits& limits) {
  const Pair& pair = transfer.pair;
  if (!transfer.swaps() && prefix_overlap(pair.dst, pair.src, pair.count) != Overlap::No)
    return same_view(pair.dst, pair.src, pair.count) ? Route::None : Route::Temporary;
  switch (const Route route = kernel_route(transfer.dst, transfer.src, peers)) {
    case Route::MappedKernel:
    case Route::Ring: return choose_host_route(transfer, limits);
    case Route::PeerKernel:
    case Route::HostRelay: return choose_peer_route(transfer, peers);
    default: return route == Route::Gpu && transfer.kind == TransferKind::Raw ? Route::Dma : route;
  }
}

const char* obstacle_to_capture(Site dst, Site src, PeerAccess peers, bool non_blocking) noexcept {
  switch (kernel_route(dst, src, peers)) {
    case Route::HostRelay: return "the GPUs have no peer access, so it needs pinned scratch";
    case Route::Ring: return "the CPU tensor is not pinned, so the call would wait";
    case Route::MappedKernel:
      return non_blocking ? nullptr : "it would wait, unless non_blocking=True";
    default: return nullptr;
  }
}

}  // namespace blit
