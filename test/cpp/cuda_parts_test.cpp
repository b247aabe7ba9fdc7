// Parts of any layout, forwards and backwards: the GPU's kernel on the host, and the CPU's rounds.
#include "test/cpp/cuda_on_host.h"
// The shim must come first.
#include <gtest/gtest.h>

#include "csrc/cpu/level.h"
#include "csrc/cuda/lists/parts.cuh"
#include "csrc/lists/parts.h"
#include "test/cpp/fake_runtime.h"

namespace blit::test {
namespace {

struct RandomParts {
  std::vector<Sample> dsts;
  std::vector<Sample> srcs;
  std::vector<Bytes> expected;
  std::vector<Pair> pairs;

  RandomParts(Random& random, int count, int64_t most) {
    for (int i = 0; i < count; ++i) {
      const Shape shape = random.shape(most);
      const DType dtype = raw_dtype(1 << random.below(5));
      const Sample& dst = dsts.emplace_back(random, shape, dtype);
      Layout src = srcs.emplace_back(random, shape, dtype).layout;
      for (Axis& axis : src.axes) {
        if (!random.one_in(3)) continue;
        src.data += (axis.size - 1) * axis.stride;
        axis.stride = -axis.stride;
      }
      expected.push_back(dst.after_copy(src, src.count()));
      pairs.push_back({dst.layout, src, src.count()});
    }
  }

  bool are_right() const { return std::ranges::equal(dsts, expected, {}, &Sample::memory); }
};

TEST(Parts, OneKernelMovesAnyMix) {
  Random random(1);
  int backward_rows = 0;
  for (int i = 0; i < 40; ++i) {
    const RandomParts all(random, i == 0 ? cuda::kPartsPerLaunch + 3 : 1 + i % 11,
                          i == 0 ? 40 : 3000);
    std::vector<Part> parts;
    for (const Pair& pair : all.pairs) {
      plan_copy(pair, {}, [&](const Plan& plan) {
        const JointAxis row = plan.axes[0];
        const bool by_rows = row.dst_stride == plan.dst_width() && !random.one_in(4);
        backward_rows += by_rows && row.src_stride == -row.dst_stride ? 1 : 0;
        parts.emplace_back(plan, by_rows);
      });
    }
    const cuda::Tuning tuning{.row_threads = 32, .part_round_blocks = random.pick({1, 3, 256})};
    cuda::launch_parts(parts, {nullptr, tuning});
    ASSERT_TRUE(all.are_right()) << "case " << i;
  }
  EXPECT_GT(backward_rows, 20);
}

TEST(Parts, ElementsThatTakeTurnsAreWrittenTogether) {
  Random random(3);
  int interleaved = 0;
  for (int i = 0; i < 150; ++i) {
    const int64_t count = 2 + random.below(3);
    const DType dtype = raw_dtype(1 << random.below(4));
    const int64_t width = width_of(dtype);
    const Shape shape{random.pick({16, 17, 48, 85, 400, 401, 6}), 1 + random.below(4)};
    const int64_t skip = random.one_in(8) ? width : 0;
    Bytes actual = random.bytes(skip + count * shape[0] * shape[1] * width);
    Bytes expected = actual;
    std::vector<Sample> srcs;
    std::vector<Part> parts;
    for (int64_t k = 0; k < count; ++k) {
      const Layout src = srcs.emplace_back(random, shape, dtype).layout;
      const int64_t first = skip + k * width;
      for (int64_t at = 0; at < src.count(); ++at)
        std::memcpy(&expected[first + at * count * width], pointer_at(src.address_at(at)), width);
      const Layout dst{address_of(&actual[first]), {dtype}, {{src.count(), count * width}}};
      plan_copy({dst, src, src.count()}, {},
                [&](const Plan& plan) { parts.emplace_back(plan, false); });
    }
    interleaved += cuda::InterleavedGeometry::suits(parts) ? 1 : 0;
    const cuda::Tuning tuning{.row_threads = 32};
    cuda::launch_parts(parts, {nullptr, tuning});
    ASSERT_TRUE(actual == expected) << "case " << i;
  }
  EXPECT_GT(interleaved, 30);
}

TEST(Parts, TheHostMovesAnyMixAtEveryLevel) {
  Random random(2);
  const std::string usual = cpu::level().name;
  for (const cpu::Level& level : cpu::available_levels()) {
    cpu::force_level(level.name);
    for (int i = 0; i < 100; ++i) {
      const RandomParts all(random, 1 + i % 7, 3000);
      FakeRuntime runtime(random);
      for (const auto* side : {&all.dsts, &all.srcs}) {
        for (const Sample& sample : *side) runtime.place(sample.memory, {});
      }
      Limits limits;
      limits.part_round_bytes = random.pick({64, 1000, 1 << 20});
      limits.walk.min_tile_count = random.pick({4, 1 << 20});
      Executor executor(runtime, limits);
      Parts parts(executor, {});
      for (const Pair& pair : all.pairs) parts.add(pair);
      parts.flush();
      EXPECT_TRUE(all.are_right()) << level.name << ", case " << i;
    }
  }
  cpu::force_level(usual);
}

}  // namespace
}  // namespace blit::test
