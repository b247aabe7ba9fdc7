#include "csrc/exec/executor.h"

#include <string>
#include <vector>

#include "csrc/exec/schedule.h"

namespace blit {
namespace {

Queue current(Queue queue) { return queue.on_host() ? queue : Queue{queue.device}; }

}  // namespace

PeerAccess Executor::peer_access(Site dst, Site src) const {
  return are_two_gpus(dst, src) ? runtime_.peer_access(src.device, dst.device) : PeerAccess::None;
}

PeerAccess Executor::peer_access(Site dst, Address to, Site src, Address from) const {
  const PeerAccess peers = peer_access(dst, src);
  if (peers != PeerAccess::Direct) return peers;
  const bool is_open = runtime_.reaches(src.device, to) && runtime_.reaches(dst.device, from);
  return is_open ? peers : PeerAccess::ByDriver;
}

PlanSink Executor::sink_for(Queue queue, bool streaming) {
  // Sixteen bytes of captures, which std::function holds without allocating.
  return [this, device = queue.device, role = queue.role, streaming](Plan& plan) {
    cuda::choose_walk(plan, limits_.walk);
    runtime_.run({device, role}, plan, streaming);
  };
}

void Executor::copy(Queue queue, const Pair& pair, bool streaming) {
  plan_copy(pair, limits_.plan, sink_for(queue, streaming));
}

void Executor::swap(Queue queue, const Pair& pair) {
  plan_swap(pair, limits_.plan, sink_for(queue, false));
}

void Executor::update(Queue queue, const Update& update) {
  plan_update(update, limits_.plan, sink_for(queue, false));
}

void Executor::order(Queue earlier, Queue later) {
  if (earlier == later) return;
  runtime_.record(earlier, kOrderingEvent);
  runtime_.wait(later, {earlier.device, kOrderingEvent});
}

void Executor::order_both_ways(int device, int other) {
  order({device}, {other});
  order({other}, {device});
}

void Executor::on_one_stream(int device, int other, const std::function<void(Queue)>& work) {
  order({other}, {device});
  try {
    work({device});
  } catch (...) {
    order({device}, {other});
    throw;
  }
  order({device}, {other});
}

void Executor::refuse_capture(int device, const char* reason) {
  if (!runtime_.capturing(device)) return;
  throw Refusal(std::string("cannot be captured in a CUDA graph: ") + reason);
}

void Executor::refuse_half_capture(int device, int other) {
  if (runtime_.capturing(device) == runtime_.capturing(other)) return;
  throw Refusal(
      "cannot be captured in a CUDA graph: the current stream of one GPU is capturing, but that of "
      "the other is not");
}

void Executor::with_side_streams(std::span<const Queue> queues, const std::function<void()>& work) {
  try {
    for (const Queue queue : queues) order(current(queue), queue);
    work();
    for (const Queue queue : queues) order(queue, current(queue));
  } catch (...) {
    abandon(queues);
    throw;
  }
}

void Executor::run_stages(std::span<const Stage> stages, int64_t chunks, int slots) {
  // With nothing to overlap, side streams would only add events.
  std::vector<Queue> queues;
  for (const Stage& stage : stages)
    queues.push_back(chunks == 1 ? current(stage.queue) : stage.queue);
  with_side_streams(queues, [&] {
    chunks == 1 ? issue_single_chunk(stages) : Schedule(*this, stages, chunks, slots).issue();
  });
}

void Executor::issue_single_chunk(std::span<const Stage> stages) {
  Queue before;
  for (const Stage& stage : stages) {
    const Queue queue = current(stage.queue);
    if (!before.on_host()) queue.on_host() ? runtime_.synchronize(before) : order(before, queue);
    if (stage.prepare) stage.prepare(0);
    stage.issue(queue, 0, 0);
    before = queue;
  }
}

// The caller is about to free its buffers, so nothing may still be using them.
void Executor::abandon(std::span<const Queue> queues) noexcept {
  for (const Queue queue : queues) {
    if (queue.on_host()) continue;
    try {
      if (runtime_.capturing(queue.device)) {
        order(queue, current(queue));
      } else {
        runtime_.synchronize(queue);
        runtime_.synchronize(current(queue));
      }
    } catch (...) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
    }
  }
}

}  // namespace blit
