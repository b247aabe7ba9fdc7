// Between two GPUs: directly with peer access, and through a pinned ring without it.
#include "csrc/exec/dma.h"
#include "csrc/routes/routes.h"

namespace blit {

void by_peer_dma(Executor& executor, const Transfer& transfer) {
  executor.on_one_stream(transfer.src.device, transfer.dst.device, [&](Queue queue) {
    issue_dma(executor, queue, in_memory_order(transfer.pair, End::Dst).pair, transfer.dst.device,
              transfer.src.device);
  });
}

void by_peer_kernel(Executor& executor, const Transfer& transfer) {
  // The link wants long runs, so a scattered destination stays local. So does a formula,
  // whose operands are with the destination.
  const Pair ordered = in_memory_order(transfer.pair, End::Dst).pair;
  const bool on_src = !ordered.formula && dma_pays(ordered.dst, ordered.count, executor.limits());
  const int src = transfer.src.device;
  const int dst = transfer.dst.device;
  executor.on_one_stream(on_src ? src : dst, on_src ? dst : src, [&](Queue queue) {
    transfer.swaps() ? executor.swap(queue, transfer.pair) : executor.copy(queue, transfer.pair);
  });
}

void by_host_relay(Executor& executor, const Transfer& transfer) {
  const Ordered work = in_memory_order(transfer.pair, End::Src);
  const bool narrows = work.bytes(End::Dst) < work.bytes(End::Src);
  const End wire = narrows && !work.pair.formula ? End::Dst : End::Src;
  const int64_t bytes = ring_chunk_bytes(executor.limits(), work.bytes(wire), transfer.staging);
  run_relay(executor, transfer, PairChunks(executor, work, wire, bytes));
}

void run_relay(Executor& executor, const Transfer& transfer, const Chunks& chunks) {
  // check_capture() knows the GPUs, but not whether this memory is open to both.
  executor.refuse_capture(transfer.src.device, "only its own GPU has mapped a tensor's memory");
  Pipeline pipeline(executor, chunks, transfer.staging);
  pipeline.add_relay(transfer.move_kind(), transfer.dst, transfer.src);
  executor.order_both_ways(transfer.src.device, transfer.dst.device);
  pipeline.run();
  executor.order_both_ways(transfer.src.device, transfer.dst.device);
  if (transfer.staging) executor.runtime().synchronize({transfer.dst.device});
}

}  // namespace blit
