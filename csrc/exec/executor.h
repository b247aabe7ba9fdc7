// Issues a call's steps in a safe order. Routes say what moves where; all waiting is here.
#pragma once

#include <span>

#include "csrc/core/memory_order.h"
#include "csrc/exec/limits.h"
#include "csrc/exec/runtime.h"

namespace blit {

// One step that every chunk of a pipeline takes.
struct Stage {
  Queue queue;
  std::function<void(Queue queue, int64_t chunk, int slot)> issue;
  // For a stage on the host: work that needs no slot, and so can run far ahead of it.
  std::function<void(int64_t chunk)> prepare{};
};

class Executor {
 public:
  Executor(Runtime& runtime, const Limits& limits) : runtime_(runtime), limits_(limits) {}

  Runtime& runtime() const { return runtime_; }
  const Limits& limits() const { return limits_; }
  // For any memory on these sites, and for the memory at these addresses.
  PeerAccess peer_access(Site dst, Site src) const;
  PeerAccess peer_access(Site dst, Address to, Site src, Address from) const;

  void copy(Queue queue, const Pair& pair, bool streaming = false);
  void swap(Queue queue, const Pair& pair);
  void update(Queue queue, const Update& update);

  // What `later` is given from now on runs after all that `earlier` has been given.
  void order(Queue earlier, Queue later);
  void order_both_ways(int device, int other);

  // Runs `work` on one GPU's current stream, after and before all that the other's has.
  void on_one_stream(int device, int other, const std::function<void(Queue)>& work);

  // `work` may use these queues beside their current streams, which afterwards follow all of it.
  // After an exception nothing is running any more.
  void with_side_streams(std::span<const Queue> queues, const std::function<void()>& work);

  // Takes each chunk through the stages, `slots` chunks at a time, with the same guarantees.
  void run_stages(std::span<const Stage> stages, int64_t chunks, int slots);

  // A graph cannot hold a wait or pinned scratch, so such a route says so before its first step.
  void refuse_capture(int device, const char* reason);
  // Nor can a stream that is capturing be ordered with one that is not.
  void refuse_half_capture(int device, int other);

 private:
  PlanSink sink_for(Queue queue, bool streaming);
  void issue_single_chunk(std::span<const Stage> stages);
  void abandon(std::span<const Queue> queues) noexcept;

  Runtime& runtime_;
  const Limits& limits_;
};

// Bad input that only a route can see. It is thrown before the route's first step.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace blit
