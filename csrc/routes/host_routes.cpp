// Between the host and a GPU. As a rule the link carries the host's element type in the host's
// order, and the GPU does the cast and the permutation, at fifty times the link's speed.
#include "csrc/exec/dma.h"
#include "csrc/host/first_touch.h"
#include "csrc/routes/routes.h"

namespace blit {
namespace {

void wait_for_gpu(Executor& executor, const Transfer& transfer) {
  executor.runtime().synchronize({transfer.gpu()});
}

// The stream may still have work queued on memory that the host is about to use.
void settle_host_memory(Executor& executor, const Transfer& transfer) {
  if (transfer.host().memory != Memory::Pageable || transfer.staging ||
      executor.runtime().reads_pageable_memory(transfer.gpu())) {
    wait_for_gpu(executor, transfer);
  }
}

}  // namespace

void by_dma(Executor& executor, const Transfer& transfer) {
  const Pair& pair = transfer.pair;
  if (transfer.downloads_to_pageable() && executor.runtime().transfer_threads() != nullptr)
    prepare_new_memory(pair.dst.span(), pair.count * pair.dst.element.width());
  issue_dma(executor, {transfer.gpu()}, in_memory_order(pair, transfer.host_end()).pair,
            transfer.dst.device, transfer.src.device);
  if (!transfer.crosses_host_link()) return;
  // The driver need not have finished with pageable memory when it returns.
  const bool host_may_race = transfer.dst.memory == Memory::Pageable ||
                             (transfer.src.memory == Memory::Pageable &&
                              executor.runtime().reads_pageable_memory(transfer.gpu()));
  if (!transfer.non_blocking || host_may_race) wait_for_gpu(executor, transfer);
}

void by_host_packing(Executor& executor, const Transfer& transfer) {
  Runtime& runtime = executor.runtime();
  const Pair& pair = transfer.pair;
  const Element on_gpu = layout_of(pair, other_end(transfer.host_end())).element;
  const int64_t bytes = pair.count * on_gpu.width();
  const Layout packed = Layout::contiguous(runtime.allocate({}, bytes), on_gpu, pair.count);
  const int gpu = transfer.gpu();
  if (transfer.uploads()) {
    settle_host_memory(executor, transfer);
    executor.copy({}, {packed, pair.src, pair.count});
    runtime.transfer({gpu}, {pair.dst.data, packed.data, gpu, kHost, bytes});
    if (!transfer.non_blocking || runtime.reads_pageable_memory(gpu)) runtime.synchronize({gpu});
  } else {
    runtime.transfer({gpu}, {packed.data, pair.src.data, kHost, gpu, bytes});
    runtime.synchronize({gpu});
    executor.copy({}, {pair.dst, packed, pair.count});
  }
}

void by_mapped_kernel(Executor& executor, const Transfer& transfer) {
  const Queue stream{transfer.gpu()};
  Pair pair = transfer.pair;
  pair.dst.data = as_seen_from(stream, transfer.dst, pair.dst.data);
  pair.src.data = as_seen_from(stream, transfer.src, pair.src.data);
  transfer.swaps() ? executor.swap(stream, pair) : executor.copy(stream, pair);
  if (!transfer.non_blocking) wait_for_gpu(executor, transfer);
}

void by_pinned_pipeline(Executor& executor, const Transfer& transfer, MoveKind over_link) {
  const End host = transfer.host_end();
  const Ordered work = in_memory_order(transfer.pair, host);
  const Limits& limits = executor.limits();
  const PairChunks chunks(
      executor, work, host,
      transfer.swaps() ? ring_chunk_bytes(limits, work.bytes(host)) : limits.pinned_chunk_bytes);
  Pipeline pipeline(executor, chunks);
  pipeline.add_link(transfer.move_kind(), {transfer.dst, End::Dst}, {transfer.src, End::Src},
                    over_link);
  pipeline.run();
  if (!transfer.non_blocking) wait_for_gpu(executor, transfer);
}

void by_ring(Executor& executor, const Transfer& transfer) {
  const End wire = transfer.converts_on_host ? other_end(transfer.host_end()) : transfer.host_end();
  const Ordered work = in_memory_order(transfer.pair, wire);
  const std::optional<Staging>& staging = transfer.staging;
  const bool element_fits =
      !staging || staging->span.bytes() >= layout_of(work.pair, wire).element.width();
  run_ring(executor, transfer,
           PairChunks(executor, work, element_fits ? wire : other_end(wire),
                      ring_chunk_bytes(executor.limits(), work.bytes(wire), staging)));
}

void run_ring(Executor& executor, const Transfer& transfer, const Chunks& chunks) {
  Pipeline pipeline(executor, chunks, transfer.staging);
  pipeline.add_ring(transfer.move_kind(), transfer.dst, transfer.src);
  if (transfer.uploads() || transfer.swaps()) settle_host_memory(executor, transfer);
  pipeline.run();
  const bool host_has_waited = !transfer.uploads() || transfer.swaps();  // To drain the ring.
  if (!host_has_waited && (!transfer.non_blocking || transfer.staging))
    wait_for_gpu(executor, transfer);
}

}  // namespace blit
