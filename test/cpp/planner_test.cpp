#include <gtest/gtest.h>

#include "csrc/cpu/kernels.h"
#include "csrc/cuda/choose_walk.h"
#include "test/cpp/samples.h"

namespace blit::test {
namespace {

// Sizes and element strides, outermost first, as in PyTorch.
Layout view(DType dtype, const Shape& sizes, const Shape& strides, Address data = 4096) {
  Layout layout{data, {dtype}, {}};
  for (size_t i = sizes.size(); i-- > 0;)
    layout.add_outer_axis(sizes[i], strides[i] * width_of(dtype));
  return layout;
}

std::vector<Plan> plans_of(const Layout& dst, const Layout& src) {
  std::vector<Plan> plans;
  plan_copy({dst, src, dst.count()}, {}, [&](Plan& plan) {
    cuda::choose_walk(plan, {});
    plans.push_back(plan);
  });
  return plans;
}

std::string text_of(const Layout& dst, const Layout& src) {
  std::string text;
  for (const Plan& plan : plans_of(dst, src)) text += to_string(plan);
  return text;
}

TEST(Planner, TensorsPermutedAlikeAreDense) {
  const Layout both = view(DType::Float, {4, 1, 6, 8}, {1, 99, 32, 4});
  EXPECT_EQ(
      text_of(both, both),
      "dense copy of 16-byte words, shape [48], dst byte strides [16], src byte strides [16]");
}

TEST(Planner, WordsAreAsWideAsTheAlignmentAllows) {
  const Layout aligned = view(DType::Double, {10}, {1});
  for (const auto& [offset, width] : {std::pair{8, 8}, {4, 4}, {6, 2}, {1, 1}}) {
    const Plan plan = plans_of(aligned, view(DType::Double, {10}, {1}, 4096 + offset)).at(0);
    EXPECT_EQ(plan.dst_width(), width);
    EXPECT_EQ(plan.count * width, 80);
  }
}

TEST(Planner, AShortSharedAxisBecomesTheElementOfATransposition) {
  EXPECT_EQ(text_of(view(DType::Half, {500, 600, 2}, {1200, 2, 1}),
                    view(DType::Half, {500, 600, 2}, {2, 1000, 1})),
            "tile copy of 4-byte words, shape [500, 600], dst byte strides [2400, 4], "
            "src byte strides [4, 2000]");
}

TEST(Planner, TheWalkDependsOnTheLayoutAndTheSize) {
  const auto walk = [](const Shape& sizes, const Shape& src_strides) {
    return plans_of(view(DType::Float, sizes, {sizes[1], 1}), view(DType::Half, sizes, src_strides))
        .at(0)
        .walk;
  };
  EXPECT_EQ(walk({64, 64}, {1, 64}), Walk::Strided);
  EXPECT_EQ(walk({640, 640}, {1, 640}), Walk::Tile);
  EXPECT_EQ(walk({255, 256}, {1, 255}), Walk::Strided);
  EXPECT_EQ(walk({256, 256}, {1, 256}), Walk::Tile);
  EXPECT_EQ(walk({13000, 77}, {616, 1}), Walk::Rows);
  EXPECT_EQ(walk({14000, 77}, {616, 1}), Walk::Tile);
  EXPECT_EQ(walk({64, 64}, {128, 1}), Walk::Rows);
  EXPECT_EQ(walk({64, 63}, {128, 1}), Walk::Strided);
  EXPECT_EQ(walk({4000, 4001}, {5000, 1}), Walk::Rows);
  EXPECT_EQ(walk({400000, 3}, {4, 1}), Walk::Tile);
  EXPECT_EQ(walk({600000, 2}, {1, 0}), Walk::Tile);
}

TEST(Planner, CopiesThatTilesDoNotHelpGoByElements) {
  const auto walk = [](DType dtype, const Shape& sizes, const Shape& dst, const Shape& src) {
    return plans_of(view(dtype, sizes, dst), view(dtype, sizes, src)).at(0).walk;
  };
  EXPECT_EQ(walk(DType::Half, {2000, 2000}, {4000, 2}, {1, 2000}), Walk::Tile);
  EXPECT_EQ(walk(DType::Half, {2000, 2000}, {8000, 4}, {1, 2000}), Walk::Strided);
  EXPECT_EQ(walk(DType::Float, {9, 200, 200}, {40000, 200, 1}, {0, 1, 200}), Walk::Tile);
  EXPECT_EQ(walk(DType::Float, {99, 200, 200}, {40000, 200, 1}, {0, 1, 200}), Walk::Strided);
  EXPECT_EQ(walk(DType::Half, {99999, 33}, {35, 1}, {33, 1}), Walk::Tile);
  EXPECT_EQ(walk(DType::Half, {99999, 33}, {66, 1}, {33, 1}), Walk::Strided);
  EXPECT_EQ(walk(DType::Half, {3, 999999}, {1, 3}, {999999, 1}), Walk::Tile);
  EXPECT_EQ(walk(DType::Long, {999999, 3}, {3, 1}, {7, 1}), Walk::Strided);
  EXPECT_EQ(walk(DType::Long, {99999, 5}, {9, 1}, {1, 99999}), Walk::Strided);
  EXPECT_EQ(walk(DType::Long, {99999, 8}, {12, 1}, {1, 99999}), Walk::Tile);
  EXPECT_EQ(walk(DType::Long, {900, 900, 6}, {5400, 6, 1}, {6, 5400, 1}), Walk::Strided);
  EXPECT_EQ(walk(DType::Long, {900, 900, 8}, {7200, 8, 1}, {8, 7200, 1}), Walk::Rows);
}

TEST(Planner, CopiesThatTilesDoNotHelpGoByRows) {
  const auto walk = [](const Shape& sizes, const Shape& dst, const Shape& src) {
    return plans_of(view(DType::Half, sizes, dst), view(DType::Half, sizes, src)).at(0).walk;
  };
  EXPECT_EQ(walk({65000, 77}, {78, 1}, {1, 0}), Walk::Rows);
  EXPECT_EQ(walk({65000, 77}, {77, 1}, {1, 0}), Walk::Tile);
  EXPECT_EQ(walk({65000, 513}, {513, 1}, {600, 1}), Walk::Rows);
  EXPECT_EQ(walk({65000, 511}, {511, 1}, {600, 1}), Walk::Tile);
}

TEST(Planner, LargeWorkIsSplitIntoAlignedPieces) {
  const int64_t count = (int64_t{5} << 30) + 3;
  int64_t done = 0;
  for (const Plan& plan :
       plans_of(view(DType::Half, {count}, {1}), view(DType::Byte, {count}, {1}))) {
    EXPECT_LE(plan.count, int64_t{1} << 30);
    EXPECT_EQ(plan.dst, 4096 + 2 * done);
    EXPECT_EQ(plan.src % 128, 0);
    done += plan.count;
  }
  EXPECT_EQ(done, count);
}

TEST(Planner, PartsCoverARangeInOrder) {
  Random random(1);
  for (int i = 0; i < 500; ++i) {
    const Sample sample(random, random.shape(600), DType::Short);
    const int64_t end = 1 + random.below(sample.layout.count());
    int64_t next = random.below(end);
    for_each_part(sample.layout, next, end, [&](const Layout& part, int64_t position) {
      ASSERT_EQ(position, next);
      for (int64_t k = 0; k < part.count(); ++k) {
        ASSERT_EQ(part.address_at(k), sample.layout.address_at(next++));
      }
    });
    ASSERT_EQ(next, end);
  }
}

TEST(Planner, PlansOfRandomPrefixesCopyTheRightElements) {
  Random random(2);
  for (int i = 0; i < 1000; ++i) {
    const Shape shape = random.shape(3000);
    const Sample dst(random, shape, random.pick({DType::Float, DType::Byte}));
    const Sample src(random, random.one_in(2) ? shape : random.shape(3000), DType::Float);
    const int64_t most = std::min(dst.layout.count(), src.layout.count());
    const int64_t count = random.one_in(2) ? most : 1 + random.below(most);
    const Bytes expected = dst.after_copy(src.layout, count);
    plan_copy({dst.layout, src.layout, count}, {.max_count = random.pick({100, 1 << 30})},
              [](const Plan& plan) { cpu::run(plan, serial_for); });
    ASSERT_EQ(dst.memory, expected);
  }
}

}  // namespace
}  // namespace blit::test
