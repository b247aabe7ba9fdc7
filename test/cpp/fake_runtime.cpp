#include "test/cpp/fake_runtime.h"

#include "csrc/host/transfer_threads.h"

namespace blit::test {

constexpr uint8_t kPoison = 0xEE;

Limits tiny_limits(Random& random) {
  Limits limits;
  limits.slots = random.pick({1, 2, 4});
  limits.ring_slots = limits.slots * 2 - random.below(2);
  limits.download_ring_slots = limits.slots * 2;
  limits.min_touch_bytes = 1000;
  limits.touch_ahead_chunks = 3;
  limits.pinned_chunk_bytes = 1024;
  limits.ring_chunk_bytes = 512;
  limits.min_chunk_bytes = limits.min_dma_bytes = limits.mapped_kernel_bytes = 128;
  limits.driver_pageable_bytes = 64;
  limits.host_packing_bytes = 32;
  limits.min_list_dma_bytes = limits.min_list_chunk_bytes = 128;
  limits.min_kernel_entries = random.pick({1, 16});
  limits.max_box_count = 100;
  limits.max_host_block_bytes = 128;
  limits.mapped_scatter_count = 8;
  limits.min_dma_row_bytes = 8;
  limits.max_dma_pitch = 1000;
  return limits;
}

namespace {

TransferThreads one_thread(1);
TransferThreads many_threads(4);

void on_many_threads(int64_t count, int64_t /*grain*/, const cpu::RangeBody& body) {
  many_threads.parallel_for(count, 1, body);
}

}  // namespace

// With none a task runs as early as it may, and with one as late.
FakeRuntime::FakeRuntime(Random& random)
    : random_(random),
      threads_(random.pick<TransferThreads*>({nullptr, &one_thread, &many_threads})) {}

bool FakeRuntime::is_on_threads(Queue queue) const {
  return threads_ == &many_threads && queue.on_host() && queue.role != StreamRole::Current;
}

void FakeRuntime::place(const Bytes& memory, Site site) {
  regions_.push_back(
      {{address_of(memory.data()), address_of(memory.data() + memory.size())}, site});
}

Site FakeRuntime::site_at(Address address) const {
  for (const Region& region : regions_) {
    if (region.span.intersects({address, address + 1})) return region.site;
  }
  throw std::logic_error("a step uses memory that is nobody's");
}

// Returns whether the memory is on the other GPU.
bool FakeRuntime::check_reach(Queue queue, Address address) const {
  const Site site = site_at(address);
  if (site.device == queue.device || site.memory == Memory::Pinned) return false;
  if (queue.on_host() || site.on_host() || peers != PeerAccess::Direct ||
      closed_gpus.contains(site.device)) {
    throw std::logic_error("a kernel uses memory that it cannot reach");
  }
  return true;
}

FakeRuntime::Stream& FakeRuntime::stream(Queue queue) {
  const int64_t eagerness = random_.pick({1, 30, 1000});
  return streams_.try_emplace({queue.device, queue.role}, Stream{{}, eagerness}).first->second;
}

void FakeRuntime::enqueue(Queue queue, std::function<void()> work) {
  if (queue.on_host()) return work();
  stream(queue).steps.push_back({std::move(work), nullptr});
}

void FakeRuntime::run_until(const std::function<bool()>& done) {
  while (!done()) {
    Stream* chosen = nullptr;
    int64_t total = 0;
    for (auto& [key, candidate] : streams_) {
      if (candidate.steps.empty()) continue;
      if (const auto& after = candidate.steps.front().after; after && !*after) continue;
      total += candidate.eagerness;
      if (random_.below(total) < candidate.eagerness) chosen = &candidate;
    }
    if (chosen == nullptr) throw std::logic_error("deadlock");
    chosen->steps.front().work();
    chosen->steps.pop_front();
  }
}

void FakeRuntime::drain(Queue queue) {
  if (!queue.on_host()) run_until([&] { return stream(queue).steps.empty(); });
}

bool FakeRuntime::idle() const {
  return std::all_of(streams_.begin(), streams_.end(),
                     [](const auto& entry) { return entry.second.steps.empty(); });
}

void FakeRuntime::begin_step() {
  if (steps_until_failure > 0 && --steps_until_failure == 0) throw std::bad_alloc();
  ++steps;
  // The GPUs may get on with earlier work at any time.
  if (random_.one_in(4)) run_until([&] { return idle() || random_.one_in(3); });
}

// A step on the transfer threads can run beside any other, so it leaves this object alone.
void FakeRuntime::run(Queue queue, const Plan& plan, bool /*streaming*/) {
  if (is_on_threads(queue)) return cpu::run(plan, on_many_threads);
  begin_step();
  const bool remote_dst = check_reach(queue, plan.dst);
  const bool remote_src = plan.reads_source() && check_reach(queue, plan.src);
  const auto note_pinned = [&](Address address, Element element) {
    if (queue.on_host() || site_at(address).memory != Memory::Pinned) return;
    largest_plan_on_pinned_bytes =
        std::max(largest_plan_on_pinned_bytes, plan.count * element.width());
  };
  note_pinned(plan.dst, plan.conversion.dst);
  if (plan.reads_source()) note_pinned(plan.src, plan.conversion.src);
  if ((remote_dst || remote_src) && peers_lose_data) return;
  enqueue(queue, [plan] { cpu::run(plan, serial_for); });
}

void FakeRuntime::run(Queue queue, const Job& job) {
  if (is_on_threads(queue)) return job.on_host(on_many_threads);
  begin_step();
  ++jobs[job.name];
  enqueue(queue, [work = job.on_host] { work(serial_for); });
}

void FakeRuntime::transfer(Queue queue, const Dma& dma) {
  begin_step();
  const Site dst = site_at(dma.dst);
  const Site src = site_at(dma.src);
  if (dst.device != dma.dst_device || src.device != dma.src_device ||
      dst.memory == Memory::Irregular || src.memory == Memory::Irregular ||
      (dma.rows > 1 && std::min(dma.dst_pitch, dma.src_pitch) < dma.row_bytes)) {
    throw std::logic_error("a transfer that the driver would refuse");
  }
  if (peers_lose_data && !dst.on_host() && !src.on_host() && dst.device != src.device) return;
  const auto work = [dma] {
    for (int64_t row = 0; row < dma.rows; ++row) {
      memcpy(pointer_at(dma.dst + row * dma.dst_pitch), pointer_at(dma.src + row * dma.src_pitch),
             dma.row_bytes);
    }
  };
  enqueue(queue, work);
  if (src.memory == Memory::Pageable && !gpus_read_pageable_memory) drain(queue);
}

void FakeRuntime::write(Queue queue, Address dst, Address src, int64_t bytes) {
  begin_step();
  enqueue(queue, [dst, kept = std::string(pointer_at(src), bytes)] {
    std::ranges::copy(kept, pointer_at(dst));
  });
}

void FakeRuntime::record(Queue queue, int event_id) {
  const auto reached = events_[{queue.device, event_id}] = std::make_shared<bool>(false);
  enqueue(queue, [reached] { *reached = true; });
}

void FakeRuntime::wait(Queue queue, Event event) {
  const std::shared_ptr<bool> reached = events_.at({event.device, event.id});
  if (!queue.on_host()) return stream(queue).steps.push_back({[] {}, reached});
  ++host_waits;
  run_until([&] { return *reached; });
}

void FakeRuntime::synchronize(Queue queue) {
  ++host_waits;
  drain(queue);
}

Address FakeRuntime::allocate(Site site, int64_t bytes) {
  begin_step();
  if (room.contains(site.device) && held_bytes_[site.device] + bytes > room[site.device]) {
    throw std::bad_alloc();
  }
  scratch_bytes[site.device] =
      std::max(scratch_bytes[site.device], held_bytes_[site.device] += bytes);
  Bytes& scratch = scratch_.emplace_back(bytes, kPoison);
  place(scratch, site);
  held_[address_of(scratch.data())] = &scratch;
  return address_of(scratch.data());
}

void FakeRuntime::release(Address scratch) {
  const Site site = site_at(scratch);
  give_back(scratch, site.memory == Memory::Pinned ? std::vector{0, 1} : std::vector{site.device});
}

void FakeRuntime::end_call() {
  while (!held_.empty()) release(held_.begin()->first);
}

void FakeRuntime::give_back(Address address, const std::vector<int>& users) {
  Bytes* scratch = held_.extract(address).mapped();
  held_bytes_[site_at(address).device] -= std::ssize(*scratch);
  const auto left = std::make_shared<size_t>(users.size());
  for (const int device : users) {
    const auto let_go = [=] {
      if (--*left == 0) std::fill(scratch->begin(), scratch->end(), kPoison);
    };
    device == kHost || stream({device}).steps.empty() ? let_go() : enqueue({device}, let_go);
  }
}

}  // namespace blit::test
