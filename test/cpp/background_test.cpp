// The lanes, with real threads, on fake GPUs.
#include <gtest/gtest.h>

#include <future>

#include "csrc/lists/start_copy.h"
#include "test/cpp/fake_runtime.h"

namespace blit::test {
namespace {

using Stage = Progress::Stage;
constexpr std::chrono::minutes kLong{1};

void no_loss(const std::exception_ptr& /*error*/) { ADD_FAILURE() << "an error was lost"; }

// Whoever waits for it does the fake GPU's work.
class Drain final : public Fence {
 public:
  explicit Drain(std::function<void()> work) : work_(std::move(work)) {}
  bool passed() const noexcept override { return false; }
  void wait() const noexcept override { work_(); }

 private:
  std::function<void()> work_;
};

// Up or down, on a machine of its own.
struct Trip {
  Random random;
  Limits limits = tiny_limits(random);
  FakeRuntime runtime{random};
  std::deque<Sample> samples;
  std::vector<Bytes> expected;
  Entries entries;

  explicit Trip(int seed) : random(seed) {
    runtime.has_room_for_kernels = false;
    runtime.has_rings = !random.one_in(4);
    for (int i = 0; i < 6; ++i) {
      Site to = Site::gpu(0);
      Site of = random.pick({Site{}, Site{kHost, Memory::Pinned}});
      if (seed % 2 == 0) std::swap(to, of);
      const Shape shape = random.one_in(2) ? random.shape(600) : Shape{1 + random.below(900)};
      Sample& dst = samples.emplace_back(random, shape, DType::Float);
      Sample& src = samples.emplace_back(random, shape, random.pick({DType::Float, DType::Short}));
      runtime.place(dst.memory, to);
      runtime.place(src.memory, of);
      expected.push_back(dst.after_copy(src.layout, dst.layout.count()));
      entries.add(dst.layout, src.layout, dst.layout.count(), to, of);
    }
  }

  std::vector<Background::Share> shares() {
    std::vector<Background::Share> all;
    for (const auto& share : by_direction(entries.all())) {
      all.push_back({share.first, [this, own = share.second] {
                       Executor executor(runtime, limits);
                       issue_share(executor, own);
                       runtime.end_call();
                       return std::make_shared<Drain>([this] { runtime.drain({0}); });
                     }});
    }
    return all;
  }
};

TEST(Background, ManyCallersGetTheirBytes) {
  Background background;
  const auto call = [&](int first) {
    for (int seed = first; seed < first + 50; ++seed) {
      const auto trip = std::make_shared<Trip>(seed);
      const auto progress = background.start(trip->shares(), trip, no_loss);
      if (seed % 5 == 0) continue;  // All is dropped.
      ASSERT_TRUE(progress->reaches(Stage::Finished, kLong));
      ASSERT_EQ(progress->ends().size(), 1U);
      ASSERT_EQ(trip.use_count(), 1);
      for (size_t i = 0; i < trip->expected.size(); ++i)
        ASSERT_EQ(trip->samples[2 * i].memory, trip->expected[i]) << seed;
    }
  };
  std::vector<std::future<void>> callers;
  for (const int first : {0, 100, 200, 300})
    callers.push_back(std::async(std::launch::async, call, first));
  callers.clear();
  background.finish();
}

TEST(Background, ALaneIssuesInOrderWithoutWaitingAndOtherLanesGoOn) {
  Background background;
  std::promise<void> gate;
  std::vector<int> order;
  const auto start = [&](Background::Direction direction, std::function<SharedFence()> issue) {
    return background.start({{direction, std::move(issue)}}, nullptr, no_loss);
  };
  const auto first = start({0, kHost}, [&] {
    order.push_back(1);
    return std::make_shared<Drain>([opened = gate.get_future().share()] { opened.wait(); });
  });
  const auto second = start({0, kHost}, [&] {
    order.push_back(2);
    return nullptr;
  });
  EXPECT_TRUE(second->reaches(Stage::Issued, kLong));
  EXPECT_TRUE(start({kHost, 0}, [] { return nullptr; })->reaches(Stage::Finished, kLong));
  EXPECT_EQ(order, (std::vector{1, 2}));
  EXPECT_FALSE(first->reaches(Stage::Finished) || second->reaches(Stage::Finished));
  gate.set_value();
  background.finish();
  EXPECT_TRUE(first->reaches(Stage::Finished));
}

TEST(Background, AFailureIsThrownOrElseReported) {
  std::atomic<int> lost = 0;
  {
    Background background;
    const auto fail = [&] {
      return background.start({{{0, kHost}, []() -> SharedFence { throw std::bad_alloc(); }}},
                              nullptr, [&](const std::exception_ptr&) { ++lost; });
    };
    fail();
    const auto awaited = fail();
    ASSERT_TRUE(awaited->reaches(Stage::Finished, kLong));
    EXPECT_THROW(awaited->ends(), std::bad_alloc);
  }
  EXPECT_EQ(lost, 1);
}

}  // namespace
}  // namespace blit::test
