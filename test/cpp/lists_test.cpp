// Lists over every mix of sites, with the steps in random legal orders.
#include <gtest/gtest.h>

#include <set>

#include "csrc/core/overlap.h"
#include "csrc/lists/conflicts.h"
#include "csrc/lists/list_router.h"
#include "test/cpp/fake_runtime.h"

namespace blit::test {
namespace {

// A tensor, and a copy of its memory on which the plain loop is carried out.
struct Mirrored {
  Sample sample;
  Site site;
  Bytes expected = sample.memory;

  Layout expected_layout() const {
    Layout layout = sample.layout;
    layout.data += address_of(expected.data()) - address_of(sample.memory.data());
    return layout;
  }
};

void apply(Action action, Mirrored& dst, Mirrored& src) {
  const Pair pair{dst.expected_layout(), src.expected_layout(), dst.sample.layout.count()};
  (action == Action::Swap ? plan_swap : plan_copy)(
      pair, {}, [](const Plan& plan) { cpu::run(plan, serial_for); });
}

struct RandomList {
  FakeRuntime runtime;
  std::deque<Mirrored> tensors;
  Entries entries;

  // Copies reuse tensors, so that they depend on each other. Swaps may not.
  RandomList(Random& random, Action action) : runtime(random) {
    runtime.peers = random.pick({PeerAccess::Direct, PeerAccess::None});
    if (random.one_in(4)) runtime.closed_gpus = {random.pick({0, 1})};
    for (int family = 0; family < 4; ++family) {
      const Shape shape = random.shape(600);
      const size_t first = tensors.size();
      for (int i = 0; i < 6; ++i) {
        const DType dtype =
            action == Action::Swap ? DType::Float : random.pick({DType::Float, DType::Short});
        const Site site = random.pick(
            {Site::gpu(0), Site::gpu(0), Site::gpu(1), Site{}, Site{kHost, Memory::Pinned}});
        tensors.push_back({Sample(random, shape, dtype), site});
        runtime.place(tensors.back().sample.memory, site);
      }
      for (int i = 0; i < 3; ++i) {
        const int64_t one = action == Action::Swap ? 2 * i : random.below(6);
        const int64_t other = action == Action::Swap ? one + 1 : (one + 1 + random.below(5)) % 6;
        add(action, tensors[first + one], tensors[first + other]);
      }
    }
  }

  void add(Action action, Mirrored& dst, Mirrored& src) {
    apply(action, dst, src);
    entries.add(dst.sample.layout, src.sample.layout, dst.sample.layout.count(), dst.site,
                src.site);
  }
};

TEST(Lists, GiveTheResultOfTheLoopInAnyLegalOrder) {
  Random random(1);
  for (int i = 0; i < 400; ++i) {
    const Action action = random.pick({Action::Copy, Action::Copy, Action::Swap});
    RandomList list(random, action);
    const Limits limits = tiny_limits(random);
    Executor executor(list.runtime, limits);
    const bool non_blocking = random.one_in(2);
    (action == Action::Swap ? as_one_wave : for_each_wave)(
        executor, list.entries.all(), non_blocking,
        [&](Wave wave) { run_wave(executor, {action}, wave); });
    list.runtime.end_call();

    SCOPED_TRACE("case " + std::to_string(i));
    for (const Mirrored& tensor : list.tensors) {
      const bool complete =
          tensor.site.memory == Memory::Pageable || (tensor.site.on_host() && !non_blocking);
      ASSERT_TRUE(!complete || tensor.sample.memory == tensor.expected);
    }
    list.runtime.drain({0});
    list.runtime.drain({1});
    ASSERT_TRUE(list.runtime.idle());
    for (const Mirrored& tensor : list.tensors) ASSERT_EQ(tensor.sample.memory, tensor.expected);
    for (const auto& [device, bytes] : list.runtime.scratch_bytes) {
      ASSERT_LE(bytes, limits.slots * limits.pinned_chunk_bytes);
    }
    ASSERT_LE(list.runtime.largest_plan_on_pinned_bytes, limits.mapped_kernel_bytes);
  }
}

TEST(Lists, ASwapThatRunsOutOfMemorySwapsNothing) {
  Random random(3);
  int failures = 0;
  for (int i = 0; i < 200; ++i) {
    RandomList list(random, Action::Swap);
    std::vector<Bytes> before;
    for (const Mirrored& tensor : list.tensors) before.push_back(tensor.sample.memory);
    const Limits limits = tiny_limits(random);
    Executor executor(list.runtime, limits);
    for (const int device : {kHost, 0, 1}) list.runtime.room[device] = random.below(2500);
    try {
      run_wave(executor, {Action::Swap}, list.entries.all());
    } catch (const std::bad_alloc&) {
      ++failures;
      ASSERT_TRUE(list.runtime.idle());
      for (size_t k = 0; k < before.size(); ++k)
        ASSERT_EQ(list.tensors[k].sample.memory, before[k]);
    }
  }
  EXPECT_GT(failures, 50);
}

TEST(Lists, FlatEntriesBetweenGpusTakeNoKernel) {
  Random random(4);
  FakeRuntime runtime(random);
  const Bytes src = random.bytes(64);
  Bytes dst(64);
  runtime.place(src, Site::gpu(0));
  runtime.place(dst, Site::gpu(1));
  Entries entries;
  for (const int64_t offset : {0, 32}) {
    entries.add(Layout::contiguous(address_of(&dst[offset]), {DType::Float}, 8),
                Layout::contiguous(address_of(&src[offset]), {DType::Float}, 8), 8, Site::gpu(1),
                Site::gpu(0));
  }
  const Limits limits;
  Executor executor(runtime, limits);
  run_wave(executor, {Action::Copy}, entries.all());
  runtime.drain({1});
  EXPECT_EQ(dst, src);
  EXPECT_EQ(runtime.route, "peer dma");
  EXPECT_TRUE(runtime.jobs.empty());
}

TEST(Lists, SpansThatShareOneByteMeet) {
  SpanSet spans;
  spans.add({10, 20});
  EXPECT_TRUE(spans.intersects({19, 30}) && spans.intersects({0, 11}));
  EXPECT_FALSE(spans.intersects({20, 30}) || spans.intersects({0, 10}));
  EXPECT_TRUE(may_conflict({{{10, 20}, 0, true}, {{19, 30}, 1, false}}));
  EXPECT_FALSE(may_conflict({{{10, 20}, 0, true}, {{20, 30}, 1, false}}));
}

std::set<std::pair<int, int>> suspects_among(const std::vector<Layout>& layouts) {
  std::vector<Access> accesses;
  for (const Layout& layout : layouts)
    accesses.push_back({layout.span(), static_cast<int32_t>(accesses.size()), true});
  std::set<std::pair<int, int>> suspects;
  for_each_suspect_pair(
      accesses, [&](int32_t owner) { return layouts[owner]; },
      [&](int32_t a, int32_t b) {
        suspects.insert(std::minmax(a, b));
        return true;
      });
  return suspects;
}

TEST(Lists, EveryOverlappingPairIsASuspect) {
  Random random(2);
  for (int i = 0; i < 2000; ++i) {
    std::vector<Layout> layouts(6);
    for (Layout& layout : layouts) {
      layout.data = random.below(200);
      layout.add_outer_axis(1 + random.below(8), 1);
      layout.add_outer_axis(1 + random.below(4), random.pick({24, 24, 48, 36, 25, 23}));
      layout.add_outer_axis(1 + random.below(i % 2 == 0 ? 3 : 1), random.pick({144, 144, 100}));
    }
    const std::set<std::pair<int, int>> suspects = suspects_among(layouts);
    for (int a = 0; a < 6; ++a) {
      for (int b = a + 1; b < 6; ++b) {
        ASSERT_TRUE(suspects.contains({a, b}) || overlap(layouts[a], layouts[b]) == Overlap::No);
      }
    }
  }
}

TEST(Lists, ColumnsOfOneMatrixAreNoSuspects) {
  constexpr int64_t kColumns = 5000;
  std::vector<Layout> columns;
  for (int64_t column = 0; column < kColumns; ++column)
    columns.push_back({4 * column, {DType::Float}, {{2, 4 * kColumns}, {9, 16 * kColumns}}});
  EXPECT_TRUE(suspects_among(columns).empty());
}

// Of a byte matrix with rows of `kPitch`. Each kind of view has its own stretch of the columns.
constexpr int64_t kPitch = 1 << 20;

Layout column_at(int64_t i) { return {i, {}, {{50, kPitch}}}; }
Layout stepped_column_at(int64_t i) { return {100'000 + i, {}, {{2, (1 + i % 40) * kPitch}}}; }
Layout diagonal_at(int64_t i) { return {200'000 + i, {}, {{50, kPitch + 1}}}; }
Layout antidiagonal_at(int64_t i) { return {300'000 + i, {}, {{50, kPitch - 1}}}; }
Layout tile_under(int64_t i) { return {400'000 + 2 * i * kPitch, {}, {{4, 1}, {2, kPitch}}}; }
Layout whole_column(int64_t /*i*/) { return {500'000, {}, {{100'000, kPitch}}}; }

TEST(Lists, MixedViewsOfOneMatrixAreToldApartInLinearTime) {
  constexpr int64_t kMany = 1000;
  using Kind = std::pair<Layout (*)(int64_t), int64_t>;
  const std::vector<Kind> mixes[] = {
      {{column_at, kMany}, {diagonal_at, 1}},
      {{column_at, 1}, {antidiagonal_at, kMany}},
      {{column_at, kMany}, {diagonal_at, kMany}, {antidiagonal_at, kMany}},
      {{stepped_column_at, kMany}, {diagonal_at, 3}},
      {{tile_under, kMany}, {whole_column, 1}, {diagonal_at, 1}},
  };
  for (const std::vector<Kind>& mix : mixes) {
    std::vector<Layout> layouts;
    for (const auto& [view, count] : mix) {
      for (int64_t i = 0; i < count; ++i) layouts.push_back(view(i));
    }
    EXPECT_LE(suspects_among(layouts).size(), layouts.size()) << "mix " << &mix - mixes;
  }
}

}  // namespace
}  // namespace blit::test
