// The tile kernel on the host, with every kind of tile and not only those that would be chosen.
#include "test/cpp/cuda_on_host.h"
// The shim must come first.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "csrc/cuda/tile/cache.h"
#include "csrc/cuda/tile/choice.h"
#include "csrc/cuda/tile/tile.cuh"
#include "test/cpp/samples.h"

namespace blit::test {
namespace {

using cuda::PlanSide;
using cuda::TileShape;
#ifdef __SANITIZE_THREAD__
constexpr int kCases = 15;  // Starting a block's threads is slow there, and one case shows a race.
#else
constexpr int kCases = 150;
#endif

TileShape random_tile(Random& random, const PlanSide& dst, const PlanSide& src) {
  while (true) {
    const int64_t elements = 64 << random.below(6);
    TileShape shape = cuda::tile_shape(dst, src, 1 + (elements >> random.below(6)), elements);
    shape.threads = 32;
    shape.order = static_cast<cuda::TileOrder>(random.below(3));
    shape.lanes = random.one_in(5) ? 1 : cuda::tile_lanes(dst.width, src.width);
    shape.touch_edges = random.one_in(2);
    if (!random.one_in(4)) shape = cuda::with_halo(dst, shape).value_or(shape);
    if (cuda::fits(dst, src, shape)) return shape;
  }
}

// Broadcasts an axis, or lets its steps overlap as the frames of a signal do.
void repeat_elements(Random& random, Layout& layout) {
  if (layout.axes.empty()) return;
  Axis& axis = layout.axes[static_cast<int>(random.below(layout.axes.size()))];
  const int width = layout.element.width();
  axis.stride = random.one_in(2) ? 0 : axis.stride / width / 3 * width;
}

// `launch(plan, tiles)` moves the pairs.
template <class Launch>
void check_tiles(Action action, DType to, DType from, const Launch& launch) {
  Random random(static_cast<int>(to) * 100 + static_cast<int>(from));
  const bool swaps = action == Action::Swap;
  int halos = 0;
  for (int i = 0; i < kCases || (halos == 0 && !swaps && i < 1000); ++i) {
    const Shape sizes = random.shape(8000);
    const Sample dst(random, sizes, to);
    Sample src(random, sizes, from);
    if (!swaps && random.one_in(4)) repeat_elements(random, src.layout);
    const Pair pair{dst.layout, src.layout, dst.layout.count()};
    const Bytes dst_after = dst.after_copy(src.layout, pair.count);
    const Bytes src_after = swaps ? src.after_copy(dst.layout, pair.count) : src.memory;
    bool moved = false;
    (swaps ? plan_swap : plan_copy)(pair, {}, [&](const Plan& plan) {
      if (!plan.aligned) return;
      const PlanSide to_side = PlanSide::dst(plan);
      const PlanSide from_side = PlanSide::src(plan);
      const TileShape shape = random_tile(random, to_side, from_side);
      halos += shape.halo > 0;
      launch(plan, cuda::TileLaunch(to_side, from_side, shape));
      moved = true;
    });
    ASSERT_TRUE(!moved || (dst.memory == dst_after && src.memory == src_after)) << "case " << i;
  }
  EXPECT_EQ(halos > 0, !swaps);
}

template <DType To, DType From>
void check_cast() {
  check_tiles(Action::Cast, To, From, [](const Plan& plan, const cuda::TileLaunch& tiles) {
    cuda::launch_tiles(plan, tiles, cuda::Cast<width_of(To), width_of(From)>(plan), {nullptr, {}});
  });
}

class CudaTilesByWidth : public testing::TestWithParam<int> {};

TEST_P(CudaTilesByWidth, Copy) {
  const DType dtype = raw_dtype(GetParam());
  check_tiles(Action::Copy, dtype, dtype, [](const Plan& plan, const cuda::TileLaunch& tiles) {
    visit_width(plan.dst_width(), [&](auto width) {
      cuda::launch_tiles(plan, tiles, cuda::CopyBits<decltype(width)::value>{}, {nullptr, {}});
    });
  });
}

TEST_P(CudaTilesByWidth, Swap) {
  const DType dtype = raw_dtype(GetParam());
  check_tiles(Action::Swap, dtype, dtype, [](const Plan& plan, const cuda::TileLaunch& tiles) {
    cuda::visit_swap(plan, [&](const auto& action) {
      cuda::launch_tiles(plan, tiles, action, {nullptr, {}});
    });
  });
}

INSTANTIATE_TEST_SUITE_P(, CudaTilesByWidth, testing::Values(1, 2, 4, 8, 16));

TEST(CudaTiles, WideningCast) { check_cast<DType::ComplexFloat, DType::Short>(); }
TEST(CudaTiles, NarrowingCast) { check_cast<DType::Char, DType::ComplexDouble>(); }
TEST(CudaTiles, CastByTable) { check_cast<DType::Float8_e5m2, DType::Char>(); }

// Planes that lie gigabytes apart, in memory that is mapped but for the most part never touched.
TEST(CudaTiles, OffsetsSpanFourGibibytes) {
  constexpr int64_t kPitch = (int64_t{2} << 30) - 4099;
  constexpr int64_t kLength = 700;
  constexpr int64_t kBytes = 2 * kPitch + kLength;
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  Random random(1);
  const Bytes pixels = random.bytes(3 * kLength);
  Bytes back(pixels.size());
  const Layout planes{address_of(memory), {}, {{3, kPitch}, {kLength, 1}}};
  const auto move = [](const Layout& dst, const Layout& src) {
    plan_copy({dst, src, dst.count()}, {}, [](const Plan& plan) {
      const PlanSide to = PlanSide::dst(plan);
      const PlanSide from = PlanSide::src(plan);
      const TileShape shape =
          cuda::choose_tile(to, from, {.max_tile_threads = 32}, kSomeGpu).value();
      cuda::launch_tiles(plan, {to, from, shape}, cuda::CopyBits<1>{}, {nullptr, {}});
    });
  };
  move(planes, Layout::contiguous(address_of(pixels.data()), {}, 3 * kLength));
  move(Layout::contiguous(address_of(back.data()), {}, 3 * kLength), planes);
  EXPECT_EQ(*pointer_at<uint8_t>(planes.data + kBytes - 1), pixels.back());
  EXPECT_EQ(back, pixels);
  munmap(memory, kBytes);
}

TEST(Tiles, ALayoutIsSearchedOnceGoingWithoutHasCostAsMuch) {
  const auto calls_without_tiles = [](int64_t rows, bool replayed) {
    int calls = 0;
    const Layout turned{0, {}, {{rows, 512}, {512, 1}}};
    plan_copy({Layout::contiguous(0, {}, rows * 512), turned, rows * 512}, {},
              [&](const Plan& plan) {
                while (cuda::cached_tiles(plan, {}, kSomeGpu, [&] { return replayed; }) == nullptr)
                  ++calls;
              });
    return calls;
  };
  EXPECT_EQ(calls_without_tiles(1000, false), 8);
  EXPECT_EQ(calls_without_tiles(1000, false), 0);
  EXPECT_EQ(calls_without_tiles(1001, true), 0);
  EXPECT_EQ(calls_without_tiles(9000, false), 0);
}

}  // namespace
}  // namespace blit::test
