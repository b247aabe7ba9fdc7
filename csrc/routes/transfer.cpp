#include "csrc/routes/transfer.h"

#include "csrc/routes/choose_route.h"
#include "csrc/routes/routes.h"
#include "csrc/routes/side.h"

namespace blit {
namespace {

void by_temporary(Executor& executor, Transfer transfer) {
  const Layout src = trimmed(transfer.pair.src, transfer.pair.count);
  // A GPU can share bytes with the host only through mapped memory, which the GPU then reads.
  const Side aside = set_aside(executor, {src.data, src.element, transfer.src, src.axes},
                               transfer.gpu(), src.element);
  const bool must_wait = transfer.crosses_host_link() && !transfer.non_blocking;
  transfer.pair.src = aside.layout();
  transfer.src = aside.site;
  run_transfer(executor, transfer);
  executor.runtime().release(aside.data);
  if (must_wait) executor.runtime().synchronize({aside.site.device});
}

}  // namespace

void run_transfer(Executor& executor, const Transfer& transfer) {
  check_capture(executor, transfer.dst, transfer.src, transfer.non_blocking);
  const PeerAccess peers = executor.peer_access(transfer.dst, transfer.pair.dst.data, transfer.src,
                                                transfer.pair.src.data);
  const Route route = choose_route(transfer, peers, executor.limits());
  if (route == Route::None) return;
  executor.runtime().announce(route == Route::Ring && transfer.staging ? "staging ring"
                                                                       : name_of(route));
  switch (route) {
    case Route::None: return;
    case Route::Temporary: return by_temporary(executor, transfer);
    case Route::Cpu:
    case Route::Gpu:
      return transfer.swaps() ? executor.swap({transfer.dst.device}, transfer.pair)
                              : executor.copy({transfer.dst.device}, transfer.pair);
    case Route::Dma: return by_dma(executor, transfer);
    case Route::MappedKernel: return by_mapped_kernel(executor, transfer);
    case Route::PinnedPipeline: return by_pinned_pipeline(executor, transfer, MoveKind::Dma);
    case Route::ThinRows: return by_pinned_pipeline(executor, transfer, MoveKind::ThinRows);
    case Route::HostPacking: return by_host_packing(executor, transfer);
    case Route::Ring: return by_ring(executor, transfer);
    case Route::PeerDma: return by_peer_dma(executor, transfer);
    case Route::PeerKernel: return by_peer_kernel(executor, transfer);
    case Route::HostRelay: return by_host_relay(executor, transfer);
  }
}

void check_capture(Executor& executor, Site dst, Site src, bool non_blocking) {
  if (dst.device == src.device) return;
  const char* obstacle =
      obstacle_to_capture(dst, src, executor.peer_access(dst, src), non_blocking);
  for (const Site site : {src, dst}) {
    if (obstacle != nullptr && !site.on_host()) executor.refuse_capture(site.device, obstacle);
  }
  if (are_two_gpus(dst, src)) executor.refuse_half_capture(src.device, dst.device);
}

void upload_now(Executor& executor, int device, Address dst, Address src, int64_t bytes) {
  Runtime& runtime = executor.runtime();
  if (bytes <= executor.limits().max_written_bytes || runtime.capturing(device))
    return runtime.write({device}, dst, src, bytes);
  const Address pinned = runtime.allocate({kHost, Memory::Pinned}, bytes);
  executor.copy({},
                {Layout::contiguous(pinned, {}, bytes), Layout::contiguous(src, {}, bytes), bytes});
  runtime.transfer({device}, {dst, pinned, device, kHost, bytes});
}

}  // namespace blit
