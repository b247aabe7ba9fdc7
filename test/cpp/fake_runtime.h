// Two GPUs made of host memory. Their steps are deferred, and run in a random legal order.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "csrc/exec/limits.h"
#include "csrc/exec/runtime.h"
#include "test/cpp/samples.h"

namespace blit::test {

// So low that small tensors take every route, in many chunks.
Limits tiny_limits(Random& random);

class FakeRuntime : public Runtime {
 public:
  explicit FakeRuntime(Random& random);

  PeerAccess peers = PeerAccess::Direct;
  std::set<int> closed_gpus;  // Whose memory only they have mapped.
  bool peers_lose_data = false;
  bool gpus_read_pageable_memory = false;
  bool has_room_for_kernels = true;
  bool has_rings = true;
  std::set<int> in_capture;
  int64_t steps_until_failure = 0;
  std::map<int, int64_t> room;  // For scratch, on the devices where it is limited.

  // What the calls so far have done.
  std::string route;
  int64_t steps = 0;
  int64_t host_waits = 0;
  std::map<std::string, int64_t> jobs;
  int64_t largest_plan_on_pinned_bytes = 0;  // A GPU gives a Plan a full grid.
  std::map<int, int64_t> scratch_bytes;      // The peak, by device.

  // Tells where memory is, so that a step that could not reach it throws.
  void place(const Bytes& memory, Site site);
  void enqueue(Queue queue, std::function<void()> work);
  void drain(Queue queue);
  bool idle() const;

  // As the allocators do: once the current streams get here, scratch is someone else's.
  void end_call();

  void run(Queue queue, const Plan& plan, bool streaming) override;
  void run(Queue queue, const Job& job) override;
  void transfer(Queue queue, const Dma& dma) override;
  void write(Queue queue, Address dst, Address src, int64_t bytes) override;
  void record(Queue queue, int event_id) override;
  void wait(Queue queue, Event event) override;
  void synchronize(Queue queue) override;
  Address allocate(Site site, int64_t bytes) override;
  std::optional<Staging> allocate_ring(int64_t bytes) override {
    return has_rings ? Runtime::allocate_ring(bytes) : std::nullopt;
  }
  void release(Address scratch) override;
  TransferThreads* transfer_threads() override { return threads_; }
  PeerAccess peer_access(int /*device*/, int /*other*/) override { return peers; }
  bool reaches(int /*device*/, Address address) override {
    return !closed_gpus.contains(site_at(address).device);
  }
  bool can_spare_a_kernel(int /*device*/) override { return has_room_for_kernels; }
  bool capturing(int device) override { return in_capture.contains(device); }
  bool reads_pageable_memory(int /*device*/) override { return gpus_read_pageable_memory; }
  void announce(const char* name) override { route = name; }

 private:
  struct Step {
    std::function<void()> work;
    std::shared_ptr<bool> after;  // An event's record.
  };
  struct Stream {
    std::deque<Step> steps;
    int64_t eagerness;  // Very uneven, so that one stream often runs far ahead of another.
  };
  struct Region {
    Span span;
    Site site;
  };

  Stream& stream(Queue queue);
  bool is_on_threads(Queue queue) const;
  void begin_step();
  void give_back(Address address, const std::vector<int>& users);
  void run_until(const std::function<bool()>& done);
  Site site_at(Address address) const;
  bool check_reach(Queue queue, Address address) const;

  Random& random_;
  TransferThreads* threads_;
  std::map<std::pair<int, StreamRole>, Stream> streams_;
  std::map<std::pair<int, int>, std::shared_ptr<bool>> events_;
  std::vector<Region> regions_;
  std::list<Bytes> scratch_;
  std::map<Address, Bytes*> held_;
  std::map<int, int64_t> held_bytes_;
};

}  // namespace blit::test
