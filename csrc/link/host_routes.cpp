// Between the host and a GPU. The link carries the host's element type in the host's order, and
// the GPU does the cast and the permutation, at fifty times the link's speed.
#include "csrc/link/dma.h"
#include "csrc/link/routes.h"

namespace blit::link {
namespace {

class HostCrossing {
 public:
  HostCrossing(Executor& executor, const Transfer& transfer, Mover mover)
      : executor_(executor),
        limits_(executor.limits()),
        transfer_(transfer),
        swapping_(mover == Mover::Swap),
        upload_(transfer.src.on_host()),
        ordered_(in_memory_order(transfer.pair,
                                 upload_ ? &JointAxis::src_stride : &JointAxis::dst_stride)),
        host_{transfer.host(), upload_ ? ordered_.pair.src : ordered_.pair.dst},
        gpu_{Site::gpu(transfer.gpu()), upload_ ? ordered_.pair.dst : ordered_.pair.src, false,
             ordered_.repeats},
        bytes_(ordered_.pair.count * host_.layout.element.width()) {}

  void run() {
    if (driver_suffices()) return dma_over_host_link(executor_, transfer_, ordered_.pair);
    if (host_.site.memory != Memory::Pinned) return through_ring();

    if (dma_pays(host_.layout, ordered_.pair.count, limits_)) {
      const bool small = bytes_ <= limits_.mapped_kernel_bytes && ordered_.repeats.empty();
      return small ? by_mapped_kernel() : through_gpu_scratch();
    }
    // Scattered host memory is the CPU's to gather, unless the work must stay in stream order.
    const bool tiny = ordered_.pair.count <= limits_.mapped_scatter_count;
    return transfer_.non_blocking || tiny ? by_mapped_kernel() : through_ring();
  }

 private:
  Queue stream() const { return {gpu_.site.device}; }

  bool driver_suffices() const {
    if (swapping_ || !ordered_.repeats.empty()) return false;
    if (host_.site.memory == Memory::Pinned) return dma_pays(ordered_.pair, limits_);
    return host_.site.memory == Memory::Pageable && bytes_ <= limits_.driver_pageable_bytes &&
           is_flat(ordered_.pair);
  }

  void by_mapped_kernel() {
    executor_.runtime().announce("mapped kernel");
    const Pair pair{as_seen_from(stream(), transfer_.dst, transfer_.pair.dst),
                    as_seen_from(stream(), transfer_.src, transfer_.pair.src),
                    transfer_.pair.count};
    swapping_ ? executor_.swap(stream(), pair) : executor_.copy(stream(), pair);
    if (!transfer_.non_blocking) executor_.runtime().synchronize(stream());
  }

  void through_gpu_scratch() {
    executor_.runtime().announce("pinned pipeline");
    Chain chain(executor_, ordered_.pair, host_.layout.element,
                swapping_ ? limits_.ring_piece_bytes : limits_.pinned_piece_bytes);
    add_link(chain, host_);
    chain.run();
    if (!transfer_.non_blocking) executor_.runtime().synchronize(stream());
  }

  void through_ring() {
    Runtime& runtime = executor_.runtime();
    const std::optional<Staging>& staging = transfer_.staging;
    runtime.announce(staging ? "staging ring" : "ring");
    const bool host_element_fits =
        !staging || staging->span.bytes() >= host_.layout.element.width();
    Chain chain(executor_, ordered_.pair, (host_element_fits ? host_ : gpu_).layout.element,
                limits_.ring_piece_bytes, staging);
    const Station ring = chain.pinned_ring();
    const bool fills = upload_ || swapping_;
    const bool drains = !upload_ || swapping_;
    if (fills) chain.add(Mover::Copy, {}, ring, host_);
    add_link(chain, ring);
    if (drains) chain.add(Mover::Copy, {}, host_, ring);

    // The stream may still have a transfer queued on pinned memory that the host is about to touch.
    if (fills && (host_.site.memory != Memory::Pageable || staging)) runtime.synchronize(stream());
    chain.run();
    if (!drains && (!transfer_.non_blocking || staging)) runtime.synchronize(stream());
  }

  void add_link(Chain& chain, const Station& pinned) const {
    if (swapping_) return chain.add_exchange(gpu_, pinned);
    upload_ ? chain.add_upload(gpu_, pinned) : chain.add_download(pinned, gpu_);
  }

  Executor& executor_;
  const Limits& limits_;
  const Transfer& transfer_;
  bool swapping_;
  bool upload_;
  Ordered ordered_;
  Station host_;
  Station gpu_;
  int64_t bytes_;
};

}  // namespace

void dma_over_host_link(Executor& executor, const Transfer& transfer, const Pair& pair) {
  executor.runtime().announce("dma");
  const Queue stream{transfer.gpu()};
  issue_dma(executor, stream, pair, transfer.dst.device, transfer.src.device);
  // The driver has read a pageable source when it returns, but need not have written a destination.
  if (!transfer.non_blocking || transfer.dst.memory == Memory::Pageable) {
    executor.runtime().synchronize(stream);
  }
}

void copy_over_host_link(Executor& executor, const Transfer& transfer) {
  HostCrossing(executor, transfer, Mover::Copy).run();
}

void swap_over_host_link(Executor& executor, const Transfer& transfer) {
  HostCrossing(executor, transfer, Mover::Swap).run();
}

}  // namespace blit::link
