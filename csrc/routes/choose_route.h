// Which way a transfer goes. These are pure: they ask nothing of the machine and refuse nothing.
#pragma once

#include "csrc/routes/transfer.h"

namespace blit {

// A list runs its routes in this order, so that those that keep the host busy go beside the others.
enum class Route : uint8_t {
  None,  // A view onto itself.
  Temporary,
  Gpu,
  Cpu,
  Dma,
  MappedKernel,
  PinnedPipeline,
  ThinRows,  // The same pipeline, with a small kernel in place of each DMA.
  HostPacking,
  Ring,
  PeerDma,
  PeerKernel,
  HostRelay,
};
constexpr size_t kRouteCount = static_cast<size_t>(Route::HostRelay) + 1;

const char* name_of(Route route) noexcept;  // As explain() has it.

// `peers` counts only between two GPUs.
Route choose_route(const Transfer& transfer, PeerAccess peers, const Limits& limits);

// Its first step, and all there is to it for work that only a kernel can do: the route on which one
// kernel reaches both sides, or else the one through a ring.
Route kernel_route(Site dst, Site src, PeerAccess peers) noexcept;

// Why a CUDA graph could not hold work between these sites, or null if it could.
const char* obstacle_to_capture(Site dst, Site src, PeerAccess peers, bool non_blocking) noexcept;

}  // namespace blit
