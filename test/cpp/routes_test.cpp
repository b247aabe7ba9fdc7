// Every route, with the steps in random legal orders.
#include <gtest/gtest.h>

#include <set>

#include "csrc/routes/peer_probe.h"
#include "csrc/routes/transfer.h"
#include "test/cpp/fake_runtime.h"

namespace blit::test {
namespace {

constexpr Site kPinned{kHost, Memory::Pinned};

// A random call between a GPU and somewhere else.
struct Scenario {
  Random& random;
  bool swapping = random.one_in(3);
  Limits limits = tiny_limits(random);
  FakeRuntime runtime{random};
  Executor executor{runtime, limits};
  Shape shape = random.shape(1500);
  Sample dst{random, shape, random.pick({DType::Float, DType::Float, DType::Short})};
  Sample src{random, random.one_in(6) ? random.reshape(shape) : shape,
             swapping ? dst.layout.element.dtype : DType::Float};
  Bytes staging = Bytes(random.pick({4, 30, 700}));
  Transfer transfer{
      {dst.layout, src.layout, dst.layout.count()},
      Site::gpu(0),
      random.pick({Site::gpu(1), kPinned, kPinned, Site{}, Site{kHost, Memory::Irregular}}),
      random.one_in(2),
      swapping ? TransferKind::Swap : TransferKind::Copy};

  explicit Scenario(Random& random) : random(random) {
    if (random.one_in(2)) std::swap(transfer.dst, transfer.src);
    runtime.peers = random.pick({PeerAccess::Direct, PeerAccess::None});
    runtime.gpus_read_pageable_memory = random.one_in(2);
    runtime.place(dst.memory, transfer.dst);
    runtime.place(src.memory, transfer.src);
    runtime.place(staging, kPinned);
    if (swapping) return;
    Pair& pair = transfer.pair;
    if (random.one_in(6)) pair.count = 1 + random.below(pair.count);
    if (random.one_in(6) && !pair.src.axes.empty()) pair.src.axes.back().stride = 0;
    if (random.one_in(4)) {
      transfer.staging = {kPinned, {address_of(staging.data()), address_of(&staging.back()) + 1}};
    }
  }

  void call() { run_transfer(executor, transfer); }

  // Where work on a tensor is ordered: its GPU's stream, which serves pinned memory too.
  Queue queue_of(Site site) const {
    return {site.memory == Memory::Pinned ? transfer.gpu() : site.device};
  }

  // The tensor gets its values only in stream order.
  void produce(Bytes& memory, Site site) {
    const Bytes values = memory;
    std::fill(memory.begin(), memory.end(), 0x11);
    runtime.enqueue(site.memory == Memory::Irregular ? Queue{transfer.gpu()} : queue_of(site),
                    [&memory, values] { std::ranges::copy(values, memory.begin()); });
  }

  // The tensor is read and overwritten at the first moment that the contract allows.
  void consume(Bytes& memory, Site site, Bytes& seen) {
    runtime.enqueue(
        transfer.non_blocking || !transfer.crosses_host_link() ? queue_of(site) : Queue{}, [&] {
          seen = memory;
          std::fill(memory.begin(), memory.end(), 0x22);
        });
  }
};

TEST(Routes, GiveTheRightBytesInAnyLegalOrder) {
  Random random(1);
  std::set<std::string> routes;
  for (int i = 0; i < 4000; ++i) {
    Scenario s(random);
    if (random.one_in(4)) s.runtime.closed_gpus = {random.pick({0, 1})};
    s.transfer.converts_on_host = !s.transfer.non_blocking && !s.swapping && random.one_in(4);
    s.runtime.has_rings = !random.one_in(4);
    const Pair& pair = s.transfer.pair;
    const Bytes dst_after = s.dst.after_copy(pair.src, pair.count);
    const Bytes src_after = s.swapping ? s.src.after_copy(pair.dst, pair.count) : s.src.memory;
    s.produce(s.dst.memory, s.transfer.dst);
    s.produce(s.src.memory, s.transfer.src);
    s.call();
    s.runtime.end_call();
    std::fill(s.staging.begin(), s.staging.end(), 0x33);
    Bytes dst_seen;
    Bytes src_seen;
    s.consume(s.dst.memory, s.transfer.dst, dst_seen);
    s.consume(s.src.memory, s.transfer.src, src_seen);
    const int first = static_cast<int>(random.below(2));
    s.runtime.drain({first});
    s.runtime.drain({1 - first});

    SCOPED_TRACE("case " + std::to_string(i) + ", " + s.runtime.route);
    routes.insert(s.runtime.route);
    ASSERT_TRUE(dst_seen == dst_after && src_seen == src_after);
    ASSERT_TRUE(s.runtime.idle()) << "a side stream did not rejoin its stream";
    for (const auto& [device, bytes] : s.runtime.scratch_bytes) {
      ASSERT_LE(bytes, device == kHost && s.transfer.staging
                           ? 0
                           : s.limits.slots * s.limits.pinned_chunk_bytes);
    }
    const bool in_stream_order =
        s.transfer.crosses_host_link()
            ? s.transfer.non_blocking && s.transfer.host().memory == Memory::Pinned
            : !s.transfer.staging && s.runtime.has_rings;
    ASSERT_TRUE(!in_stream_order || s.runtime.host_waits == 0);
    ASSERT_LE(s.runtime.largest_plan_on_pinned_bytes, s.limits.mapped_kernel_bytes);
  }
  EXPECT_EQ(routes,
            (std::set<std::string>{"dma", "host packing", "host relay", "mapped kernel", "peer dma",
                                   "peer kernel", "pinned pipeline", "ring", "staging ring"}));
}

TEST(Routes, AFailedPipelineLeavesNothingRunning) {
  Random random(2);
  int failures = 0;
  for (int i = 0; i < 1000; ++i) {
    Scenario s(random);
    s.runtime.steps_until_failure = 5 + random.below(20);
    try {
      s.call();
    } catch (const std::bad_alloc&) {
      if (s.runtime.scratch_bytes.empty()) continue;
      ++failures;
      ASSERT_TRUE(s.runtime.idle()) << s.runtime.route;
    }
  }
  EXPECT_GT(failures, 100);
}

TEST(Routes, DuringCaptureEitherNeverWaitOrRefuseBeforeTheFirstStep) {
  Random random(3);
  int refusals = 0;
  for (int i = 0; i < 1000; ++i) {
    Scenario s(random);
    s.runtime.in_capture = {0, 1};
    try {
      s.call();
      ASSERT_EQ(s.runtime.host_waits + s.runtime.scratch_bytes[kHost], 0);
    } catch (const Refusal&) {
      ++refusals;
      ASSERT_EQ(s.runtime.steps, 0);
    }
  }
  EXPECT_GT(refusals, 100);
  EXPECT_LT(refusals, 900);
}

TEST(Routes, TwoGpusOfWhichOneIsCapturingAreRefusedBeforeTheFirstStep) {
  Random random(6);
  for (int i = 0; i < 200; ++i) {
    Scenario s(random);
    if (s.transfer.crosses_host_link()) continue;
    s.runtime.in_capture = {i % 2};
    ASSERT_THROW(s.call(), Refusal);
    ASSERT_TRUE(s.runtime.idle() && s.runtime.steps == 0);
  }
}

TEST(Routes, TheProbeNoticesPeersThatLoseData) {
  Random random(4);
  const Limits limits;
  for (int i = 0; i < 20; ++i) {
    FakeRuntime runtime(random);
    runtime.peers_lose_data = i % 2 == 0;
    Executor executor(runtime, limits);
    EXPECT_EQ(peer_access_delivers(executor, 0, 1), !runtime.peers_lose_data);
    runtime.closed_gpus = {1};
    EXPECT_EQ(peer_access_delivers(executor, 0, 1), std::nullopt);
  }
}

TEST(Routes, ARawTransferAvoidsAFaultyLink) {
  Random random(5);
  const Limits limits;
  FakeRuntime runtime(random);
  runtime.peers = PeerAccess::Faulty;
  runtime.peers_lose_data = true;
  const Bytes src{11, 22, 33};
  Bytes dst(3);
  runtime.place(src, Site::gpu(0));
  runtime.place(dst, Site::gpu(1));
  Executor executor(runtime, limits);
  const Pair pair{Layout::contiguous(address_of(dst.data()), {}, 3),
                  Layout::contiguous(address_of(src.data()), {}, 3), 3};
  run_transfer(executor, {pair, Site::gpu(1), Site::gpu(0), false, TransferKind::Raw});
  runtime.drain({1});
  EXPECT_EQ(dst, src);
}

}  // namespace
}  // namespace blit::test
