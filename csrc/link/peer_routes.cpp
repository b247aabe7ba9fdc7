// Between two GPUs: directly with peer access, and through a pinned ring without it.
#include "csrc/link/dma.h"
#include "csrc/link/routes.h"

namespace blit::link {
namespace {

bool has_peer_access(Executor& executor, const Transfer& transfer) {
  return executor.runtime().peer_access(transfer.src.device, transfer.dst.device) ==
         PeerAccess::Direct;
}

// Runs `work` on one GPU's stream, after and before all that the other's has.
template <class Work>
void on_one_stream(Executor& executor, int device, int other, const Work& work) {
  executor.order({other}, {device});
  try {
    work(Queue{device});
  } catch (...) {
    executor.order({device}, {other});
    throw;
  }
  executor.order({device}, {other});
}

void by_peer_kernel(Executor& executor, const Transfer& transfer, Mover mover) {
  executor.runtime().announce("peer kernel");
  // The link wants long runs, so the more scattered side is the one that stays local.
  const Pair by_dst = in_memory_order(transfer.pair, &JointAxis::dst_stride).pair;
  const bool on_src = dma_pays(by_dst.dst, by_dst.count, executor.limits());
  const int src = transfer.src.device;
  const int dst = transfer.dst.device;
  on_one_stream(executor, on_src ? src : dst, on_src ? dst : src, [&](Queue queue) {
    mover == Mover::Swap ? executor.swap(queue, transfer.pair)
                         : executor.copy(queue, transfer.pair);
  });
}

void through_host(Executor& executor, const Transfer& transfer, Mover mover) {
  for (const int device : {transfer.src.device, transfer.dst.device}) {
    executor.refuse_capture(device, "the GPUs have no peer access, so it needs pinned scratch");
  }
  executor.runtime().announce("host relay");
  const Ordered ordered = in_memory_order(transfer.pair, &JointAxis::src_stride);
  const Station dst{transfer.dst, ordered.pair.dst, false, ordered.repeats};
  const Station src{transfer.src, ordered.pair.src};
  const bool narrows = dst.layout.element.width() < src.layout.element.width();
  Chain chain(executor, ordered.pair, (narrows ? dst : src).layout.element,
              executor.limits().ring_piece_bytes, transfer.staging);
  const Station ring = chain.pinned_ring();
  chain.add_download(ring, src);
  if (mover == Mover::Swap) {
    chain.add_exchange(dst, ring);
    chain.add_upload(src, ring);
  } else {
    chain.add_upload(dst, ring);
  }
  executor.order_both_ways(transfer.src.device, transfer.dst.device);
  chain.run();
  executor.order_both_ways(transfer.src.device, transfer.dst.device);
  if (transfer.staging) executor.runtime().synchronize({transfer.dst.device});
}

}  // namespace

void dma_between_gpus(Executor& executor, const Transfer& transfer, const Pair& pair) {
  executor.runtime().announce("peer dma");
  on_one_stream(executor, transfer.src.device, transfer.dst.device, [&](Queue queue) {
    issue_dma(executor, queue, pair, transfer.dst.device, transfer.src.device);
  });
}

void copy_between_gpus(Executor& executor, const Transfer& transfer) {
  if (!has_peer_access(executor, transfer)) return through_host(executor, transfer, Mover::Copy);
  const Pair ordered = in_memory_order(transfer.pair, &JointAxis::dst_stride).pair;
  if (is_flat(ordered)) return dma_between_gpus(executor, transfer, ordered);
  by_peer_kernel(executor, transfer, Mover::Copy);
}

void swap_between_gpus(Executor& executor, const Transfer& transfer) {
  if (!has_peer_access(executor, transfer)) return through_host(executor, transfer, Mover::Swap);
  by_peer_kernel(executor, transfer, Mover::Swap);
}

}  // namespace blit::link
