// The owners of pinned memory, with a driver that only takes notes and streams that a test moves
// on.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>

#include "csrc/host/pinned_ranges.h"
#include "csrc/host/ring_backlog.h"
#include "test/cpp/samples.h"

namespace blit::test {
namespace {

using Origin = PinnedRanges::Origin;
using Notes = std::vector<std::string>;

class Gate final : public Fence {
 public:
  explicit Gate(bool is_open) : open_(is_open) {}

  void open() {
    open_ = true;
    open_.notify_all();
  }
  void await_waiter() const { waited_for_.wait(false); }
  bool passed() const noexcept override { return open_; }
  void wait() const noexcept override {
    waited_for_ = true;
    waited_for_.notify_all();
    open_.wait(false);
  }

 private:
  std::atomic<bool> open_;
  mutable std::atomic<bool> waited_for_ = false;
};

// Unlocking waits for `device_idle`, as the real one does for the device.
class NotingDriver final : public PageLocker {
 public:
  std::shared_ptr<Gate> device_idle = std::make_shared<Gate>(true);

  void lock(Span span, int device) override {
    if (span.begin == 0) throw std::runtime_error("refused");
    note("lock " + std::to_string(span.begin) + " on " + std::to_string(device));
  }
  void unlock(Span span, int device) noexcept override {
    device_idle->wait();
    note("unlock " + std::to_string(span.begin) + " on " + std::to_string(device));
  }
  SharedMemory memory(const std::string& name) {
    return {nullptr, [this, name](void*) { note("free " + name); }};
  }
  Notes take_notes() {
    const std::lock_guard lock(mutex_);
    return std::exchange(notes_, {});
  }

 private:
  void note(std::string text) {
    const std::lock_guard lock(mutex_);
    notes_.push_back(std::move(text));
  }

  std::mutex mutex_;
  Notes notes_;
};

struct Pinning : testing::Test {
  NotingDriver driver;
  PinnedRanges ranges{driver, {100, 3, 300, 5}};
  const int first = 0;  // Holders.
  const int second = 0;

  void pin(Span span, Origin origin) {
    ranges.pin(&first, span, 3, driver.memory(std::to_string(span.begin)), origin);
  }
  bool share(Span span) {
    return ranges.share(span, [&] { return &second; });
  }
  std::shared_ptr<Gate> use(Address data) {
    auto gate = std::make_shared<Gate>(false);
    ranges.note_use(data, {0, 7}, [&] { return gate; });
    return gate;
  }
};

template <class Work>
std::future<void> in_another_thread(const Work& work) {
  return std::async(std::launch::async, work);
}

bool is_stuck(const std::future<void>& work) {
  return work.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout;
}

TEST_F(Pinning, BorrowedMemoryOutlivesItsUsesAndThenItsLock) {
  pin({10, 20}, Origin::Borrowed);
  const auto gate = use(19);
  const auto release = in_another_thread([&] { ranges.release(&first, 10); });
  gate->await_waiter();
  EXPECT_EQ(driver.take_notes(), Notes{"lock 10 on 3"});
  gate->open();
  release.wait();
  EXPECT_EQ(driver.take_notes(), (Notes{"unlock 10 on 3", "free 10"}));
  EXPECT_EQ(ranges.settle(), 0);
}

TEST_F(Pinning, AnAliasKeepsTheLockAndTheMemory) {
  pin({10, 20}, Origin::Borrowed);
  EXPECT_FALSE(share({9, 20}) || share({10, 21}) || share({20, 21}));
  EXPECT_TRUE(share({12, 20}) && share({12, 20}));
  ranges.unpin(&first, 10);
  ranges.unpin(&first, 10);
  ranges.release(&first, 10);
  EXPECT_EQ(driver.take_notes(), Notes{"lock 10 on 3"});
  EXPECT_EQ(ranges.settle(), 10);
  ranges.release(&second, 12);
  EXPECT_EQ(driver.take_notes(), (Notes{"unlock 10 on 3", "free 10"}));
}

TEST_F(Pinning, AStorageThatWasNeverPinnedUnpinsByItsAddress) {
  pin({10, 20}, Origin::Borrowed);
  ranges.unpin(nullptr, 12);
  EXPECT_EQ(ranges.settle(), 10);
  ranges.unpin(nullptr, 10);
  EXPECT_EQ(ranges.settle(), 0);
  ranges.release(&first, 10);
  EXPECT_EQ(driver.take_notes(), (Notes{"lock 10 on 3", "unlock 10 on 3", "free 10"}));
}

TEST_F(Pinning, ARangeThatIsBeingUnlockedIsNotShared) {
  driver.device_idle = std::make_shared<Gate>(false);
  pin({10, 20}, Origin::Borrowed);
  const auto release = in_another_thread([&] { ranges.release(&first, 10); });
  driver.device_idle->await_waiter();
  const auto sharing = in_another_thread([&] { EXPECT_FALSE(share({10, 20})); });
  EXPECT_TRUE(is_stuck(sharing));
  driver.device_idle->open();
}

TEST_F(Pinning, ARefusalLeavesNothingBehind) {
  EXPECT_THROW(pin({0, 20}, Origin::Borrowed), std::runtime_error);
  EXPECT_EQ(ranges.settle(), 0);
  EXPECT_EQ(driver.take_notes(), Notes{"free 0"});
}

TEST_F(Pinning, FreeingOurOwnWaitsForNothing) {
  driver.device_idle = std::make_shared<Gate>(false);
  pin({10, 20}, Origin::Own);
  pin({1000, 1100}, Origin::Own);
  driver.take_notes();
  const auto gate = use(10);
  ranges.release(&first, 10);
  ranges.release(&first, 1000);  // Together they are too much to leave.
  gate->await_waiter();
  gate->open();
  driver.device_idle->await_waiter();
  EXPECT_EQ(driver.take_notes(), Notes{});
  driver.device_idle->open();
  EXPECT_EQ(ranges.settle(), 0);
  EXPECT_EQ(driver.take_notes(),
            (Notes{"unlock 10 on 3", "free 10", "unlock 1000 on 3", "free 1000"}));
}

TEST_F(Pinning, FreedMemoryDoesNotPileUp) {
  for (const auto& [bytes, most] : {std::pair{200, 2}, {1, 6}}) {
    driver.device_idle = std::make_shared<Gate>(false);
    for (Address data = 1000; data <= 1000 * most; data += 1000) {
      pin({data, data + bytes}, Origin::Own);
      ranges.release(&first, data);
    }
    const auto one_more = in_another_thread([&] { pin({10, 20}, Origin::Own); });
    EXPECT_TRUE(is_stuck(one_more));
    driver.device_idle->open();
    one_more.wait();
    ranges.unpin(&first, 10);
    EXPECT_EQ(ranges.settle(), 0);
  }
}

TEST_F(Pinning, AForkedChildLeavesTheDriverAlone) {
  pin({10, 20}, Origin::Borrowed);
  driver.take_notes();
  const pid_t child = fork();
  if (child == 0) {
    ranges.unpin(&first, 10);
    ranges.release(&first, 10);
    ranges.stop();
    _exit(driver.take_notes().empty() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Pinning, ThreadsComeAndGo) {
  std::vector<std::future<void>> threads;
  for (Address thread = 1; thread <= 4; ++thread) {
    threads.push_back(in_another_thread([this, thread] {
      for (Address data = thread << 20; data < (thread << 20) + 20'000; data += 100) {
        pin({data, data + 90}, data % 300 == 0 ? Origin::Borrowed : Origin::Own);
        share({data, data + 1});
        use(data)->open();
        ranges.release(&first, data);
        ranges.release(&second, data);
      }
    }));
  }
  threads.clear();
  EXPECT_EQ(ranges.settle(), 0);
  EXPECT_EQ(driver.take_notes().size(), 4U * 200 * 3);
}

TEST(RingBacklog, ACallWaitsForItsOwnStreamsRingsAlone) {
  NotingDriver driver;
  RingBacklog backlog(100);
  const auto keep = [&](const char* name, int64_t stream) {
    auto gate = std::make_shared<Gate>(false);
    backlog.keep({{{}, {0, 30}}, driver.memory(name)}, {0, stream}, gate);
    return gate;
  };
  const auto make_room = [&](int64_t bytes) {
    backlog.make_room(bytes, [](StreamId stream) { return stream.id == 2; });
  };
  const auto unrelated = keep("unrelated", 1);
  const auto older = keep("older", 2);
  const auto newer = keep("newer", 2);
  make_room(10);
  EXPECT_EQ(driver.take_notes(), Notes{});

  const auto call = in_another_thread([&] { make_room(11); });
  older->await_waiter();
  older->open();
  call.wait();
  EXPECT_EQ(driver.take_notes(), Notes{"free older"});

  newer->open();
  make_room(1000);
  EXPECT_EQ(driver.take_notes(), Notes{"free newer"});
  unrelated->open();
  make_room(0);
  EXPECT_EQ(driver.take_notes(), Notes{"free unrelated"});
}

// Its allocator is as PyTorch's: it keeps what is freed, for another request of the same size.
TEST(RingPool, StaysUnderFourLargestSlabsAndItsRingsLieApart) {
  constexpr int64_t kLargest = 1 << 16;
  constexpr Site kMapped{kHost, Memory::Pinned, 1 << 30};
  std::map<int64_t, std::vector<Address>> cache;
  int64_t pinned_bytes = 0;
  const auto allocate = [&](int64_t bytes) {
    if (cache[bytes].empty()) cache[bytes].push_back((pinned_bytes += bytes) + kLargest - bytes);
    const Address begin = cache[bytes].back();
    cache[bytes].pop_back();
    return PinnedRing{{kMapped, {begin, begin + bytes}},
                      {nullptr, [&, bytes, begin](void*) { cache[bytes].push_back(begin); }}};
  };
  RingPool pool(kLargest);
  Random random(1);
  std::vector<PinnedRing> rings;
  int refusals = 0;
  for (int i = 0; i < 20000; ++i) {
    while (!rings.empty() && random.below(i % 1000 < 900 ? 100 : 50) < 45)
      rings.erase(rings.begin() + random.below(std::ssize(rings)));
    const int64_t bytes = 1 + random.below(kLargest >> random.below(8));
    const std::optional<PinnedRing> ring = pool.take(bytes, allocate);
    if (!ring) {
      ASSERT_GE(rings.size(), 3U);
      ++refusals;
      continue;
    }
    ASSERT_EQ(ring->place.site, kMapped);
    ASSERT_GE(ring->place.span.bytes(), bytes);
    for (const PinnedRing& other : rings)
      ASSERT_FALSE(other.place.span.intersects(ring->place.span));
    rings.push_back(*ring);
  }
  EXPECT_GT(refusals, 100);
  EXPECT_LT(pinned_bytes, 4 * kLargest);
}

}  // namespace
}  // namespace blit::test
