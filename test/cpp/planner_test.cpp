#include <gtest/gtest.h>

#include "csrc/cpu/kernels.h"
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
  plan_copy({dst, src, dst.count()}, {}, [&](const Plan& plan) { plans.push_back(plan); });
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
    EXPECT_EQ(plan.dst_element.width(), width);
    EXPECT_EQ(plan.count * width, 80);
  }
}

TEST(Planner, AShortSharedAxisBecomesTheElementOfATransposition) {
  EXPECT_EQ(text_of(view(DType::Half, {50, 60, 2}, {120, 2, 1}),
                    view(DType::Half, {50, 60, 2}, {2, 100, 1})),
            "transpose copy of 4-byte words, shape [50, 60], dst byte strides [240, 4], "
            "src byte strides [4, 200]");
}

TEST(Planner, FewChannelsArePackedAndMoreAreTransposed) {
  const auto walk = [](int64_t channels, int64_t pixels) {
    return plans_of(view(DType::Float, {channels, pixels}, {pixels, 1}),
                    view(DType::Byte, {channels, pixels}, {1, channels}))
        .at(0)
        .walk;
  };
  EXPECT_EQ(walk(16, 64), Walk::Packed);
  EXPECT_EQ(walk(17, 64), Walk::Transpose);
  EXPECT_EQ(walk(16, 63), Walk::Transpose);
  EXPECT_EQ(walk(3, 63), Walk::Rows);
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
