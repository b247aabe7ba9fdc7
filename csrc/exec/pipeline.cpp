#include "csrc/exec/pipeline.h"

#include <utility>

#include "csrc/cuda/thin_rows.h"
#include "csrc/exec/dma.h"
#include "csrc/host/crowding.h"
#include "csrc/host/first_touch.h"
#include "csrc/host/huge_pages.h"
#include "csrc/host/transfer_threads.h"

namespace blit {

void Move::issue_transfer(Executor& executor, const Pair& pair) const {
  if (kind == MoveKind::Dma) {
    return issue_dma(executor, queue, pair, to_slot ? slot_device : end_site.device,
                     to_slot ? end_site.device : slot_device);
  }
  const Limits& limits = executor.limits();
  cuda::ThinRows rows{to_slot ? pair.src : pair.dst, (to_slot ? pair.dst : pair.src).data, to_slot,
                      limits.thin_row_blocks, limits.thin_row_threads};
  rows.pinned.data = as_seen_from(queue, end_site, rows.pinned.data);
  Job job = gpu_job("thin rows", 1, [&](const auto& launcher) { cuda::run(rows, launcher); });
  job.on_host = [pair, &limits](cpu::ParallelFor parallel_for) {
    plan_copy(pair, limits.plan, [&](const Plan& plan) { cpu::run(plan, parallel_for); });
  };
  executor.runtime().run(queue, job);
}

int64_t ring_chunk_bytes(const Limits& limits, int64_t bytes,
                         const std::optional<Staging>& staging) {
  const int64_t even_share = std::max(bytes / limits.min_chunks, limits.min_chunk_bytes);
  const int64_t chunk = std::min(even_share, limits.ring_chunk_bytes);
  return staging ? std::min(chunk, staging->span.bytes() / limits.ring_slots) : chunk;
}

Pipeline::Pipeline(Executor& executor, const Chunks& chunks, const std::optional<Staging>& staging)
    : executor_(executor), chunks_(chunks), staging_(staging) {
  choose_slots(executor.limits().slots);
}

Pipeline::~Pipeline() {
  for (const Endpoint& endpoint : scratch_) executor_.runtime().release(endpoint.ring);
}

void Pipeline::choose_slots(int64_t most) {
  if (staging_) most = std::min(most, staging_->span.bytes() / chunks_.slot_bytes());
  slots_ = static_cast<int>(std::min(most, chunks_.count()));
}

Endpoint Pipeline::host_ring(int64_t slots) {
  choose_slots(slots);
  if (staging_) return {staging_->site, {}, staging_->span.begin};
  Runtime& runtime = executor_.runtime();
  if (const std::optional<Staging> pinned = runtime.allocate_ring(ring_bytes()))
    return scratch_.emplace_back(Endpoint{pinned->site, {}, pinned->span.begin});
  choose_slots(std::min<int64_t>(slots, 2));  // The driver stages these, one at a time.
  return scratch_.emplace_back(Endpoint{{}, {}, runtime.allocate({}, ring_bytes())});
}

// A chunk holds its slot for the whole way, so its trips out and back can share one ring.
Endpoint Pipeline::scratch_on(int device) {
  for (const Endpoint& endpoint : scratch_) {
    if (endpoint.site.device == device) return endpoint;
  }
  const Site site = Site::gpu(device);
  return scratch_.emplace_back(
      Endpoint{site, {}, executor_.runtime().allocate(site, ring_bytes())});
}

void Pipeline::add_link(MoveKind kind, const Endpoint& dst, const Endpoint& src,
                        MoveKind transfer) {
  const bool upload = src.site.on_host();
  const Endpoint& gpu = upload ? dst : src;
  const Endpoint& pinned = upload ? src : dst;
  const int device = gpu.site.device;
  const bool swapping = kind == MoveKind::Swap;
  if (!pinned.end) {
    if (!swapping && chunks_.dma_suffices(gpu.end.value())) {
      const StreamRole side = upload ? StreamRole::In : StreamRole::Out;
      const bool needs_side =
          chunks_.has_many_transfers() && !executor_.runtime().is_in_background();
      return hops_.push_back(
          {MoveKind::Dma, {device, needs_side ? side : StreamRole::Current}, dst, src});
    }
    if (pinned.site.memory == Memory::Pinned && bytes() <= executor_.limits().mapped_kernel_bytes &&
        chunks_.reads_once()) {
      return hops_.push_back({kind, {device}, dst, src});
    }
  }
  const Endpoint scratch = scratch_on(device);
  if (!upload && !swapping && !pinned.end && chunks_.has_gaps()) {
    // The gaps travel too. This keeps a user's run under compute-sanitizer's initcheck clean.
    const Layout slots = Layout::contiguous(scratch.ring, {}, ring_bytes());
    executor_.update({device}, {Action::Fill, slots, {}});
  }
  if (upload || swapping) hops_.push_back({transfer, {device, StreamRole::In}, scratch, pinned});
  hops_.push_back({kind, {device}, upload ? gpu : scratch, upload ? scratch : gpu});
  if (!upload || swapping) hops_.push_back({transfer, {device, StreamRole::Out}, pinned, scratch});
}

void Pipeline::add_ring(MoveKind kind, Site dst, Site src) {
  const bool upload = src.on_host();
  const Endpoint to{dst, End::Dst};
  const Endpoint from{src, End::Src};
  const Endpoint& host = upload ? from : to;
  const Limits& limits = executor_.limits();
  const Endpoint ring =
      host_ring(upload || kind == MoveKind::Swap ? limits.ring_slots : limits.download_ring_slots);
  if (upload || kind == MoveKind::Swap)
    hops_.push_back({MoveKind::Copy, {kHost, StreamRole::In}, ring, host});
  add_link(kind, upload ? to : ring, upload ? ring : from);
  if (!upload || kind == MoveKind::Swap)
    hops_.push_back({MoveKind::Copy, {kHost, StreamRole::Out}, host, ring});
}

void Pipeline::add_relay(MoveKind kind, Site dst, Site src) {
  const Endpoint from{src, End::Src};
  const Endpoint ring = host_ring(executor_.limits().ring_slots);
  add_link(MoveKind::Copy, ring, from);
  add_link(kind, {dst, End::Dst}, ring);
  if (kind == MoveKind::Swap) add_link(MoveKind::Copy, from, ring);
}

void Pipeline::run() {
  std::vector<Stage> stages;
  stages.reserve(hops_.size());
  for (const Hop& hop : hops_) {
    stages.push_back({hop.queue, [this, &hop](Queue queue, int64_t chunk, int slot) {
                        issue(hop, queue, chunk, slot);
                        // The driver does not use pageable memory in stream order.
                        if (!queue.on_host() && (hop.dst.is_pageable() || hop.src.is_pageable()))
                          executor_.runtime().synchronize(queue);
                      }});
  }
  // Of a swap's two stages on the host, the first meets the pages.
  const auto on_host =
      std::ranges::find_if(hops_, [](const Hop& hop) { return hop.queue.on_host(); });
  if (on_host == hops_.end()) return executor_.run_stages(stages, chunks_.count(), slots_);
  const auto& prepare = stages[on_host - hops_.begin()].prepare = first_touch(*on_host);
  TransferThreads::take_effort();
  executor_.run_stages(stages, chunks_.count(), slots_);
  // Page faults would spoil the verdict, and too few threads could never earn a good one.
  constexpr int kLeastJudgedThreads = 4;
  const TransferThreads* threads = executor_.runtime().transfer_threads();
  if (!prepare && threads != nullptr && threads->count() >= kLeastJudgedThreads) {
    Crowding::shared().judge(TransferThreads::take_effort(), bytes(),
                             executor_.limits().crowded_transfers);
  }
}

// Nothing, if the pages seem to be in use already.
std::function<void(int64_t)> Pipeline::first_touch(const Hop& hop) const {
  constexpr int kSparsestRead = 8;  // As in a shard of columns. Linux maps the gaps anyway.
  const Use use = hop.src.end ? Use::Read : Use::Write;
  const Endpoint& host = use == Use::Read ? hop.src : hop.dst;
  if (host.site.memory != Memory::Pageable || bytes() < executor_.limits().min_touch_bytes ||
      executor_.runtime().transfer_threads() == nullptr) {
    return {};
  }
  const auto spans = [this, end = host.end.value(), use](int64_t chunk) {
    return chunks_.spans(end, chunk, use == Use::Read ? kSparsestRead : 1);
  };
  const std::vector<Span> sample = spans(chunks_.count() / 2);
  if (sample.empty() || !looks_untouched(std::ranges::max(sample, {}, &Span::bytes), use))
    return {};

  Span joined;  // The chunks of one tensor.
  for (int64_t chunk = 0; use == Use::Write && chunk < chunks_.count(); ++chunk) {
    for (const Span span : spans(chunk)) {
      if (span.begin != joined.end) prefer_huge_pages(std::exchange(joined, span));
      joined.end = span.end;
    }
  }
  prefer_huge_pages(joined);
  return [spans, use](int64_t chunk) {
    for (const Span span : spans(chunk)) fault_in(span, use);
  };
}

// Whether the host's stores pass its caches by.
bool Pipeline::streams(bool to_slot) const {
  const Limits& limits = executor_.limits();
  const bool is_long = bytes() >= limits.streaming_bytes;
  const TransferThreads* threads = executor_.runtime().transfer_threads();
  const int64_t count = threads == nullptr ? INT64_MAX : threads->count();
  return to_slot ? !is_long || count <= limits.upload_streaming_threads
                 : is_long || count <= limits.download_streaming_threads;
}

void Pipeline::issue(const Hop& hop, Queue queue, int64_t chunk, int slot) const {
  const int64_t offset = slot * chunks_.slot_bytes();
  if (!hop.dst.end && !hop.src.end) {
    return executor_.runtime().transfer(
        queue, {hop.dst.ring + offset, hop.src.ring + offset, hop.dst.site.device,
                hop.src.site.device, chunks_.bytes_of(chunk)});
  }
  const bool to_slot = !hop.dst.end;
  const Endpoint& tensor = to_slot ? hop.src : hop.dst;
  const Endpoint& ring = to_slot ? hop.dst : hop.src;
  const Address address = ring.ring + offset;
  const bool streaming = queue.on_host() && streams(to_slot);
  chunks_.move({hop.kind, queue, tensor.end.value(), tensor.site,
                hop.kind == MoveKind::Dma ? address : as_seen_from(queue, ring.site, address),
                ring.site.device, to_slot, streaming},
               chunk);
}

}  // namespace blit
