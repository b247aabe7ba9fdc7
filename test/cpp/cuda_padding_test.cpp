// Random paddings: the GPU's kernel on the host, and the CPU's parts.
#include "test/cpp/cuda_on_host.h"
// The shim must come first.
#include <gtest/gtest.h>

#include "csrc/cuda/padding.cuh"
#include "csrc/lists/pad.h"
#include "test/cpp/fake_runtime.h"

namespace blit::test {
namespace {

// Its source ends where its allocation does, for AddressSanitizer.
struct RandomPadding {
  Bytes src;
  Bytes actual;
  Bytes expected;
  Padding padding{};

  explicit RandomPadding(Random& random) {
    const int width = padding.width = 1 << random.below(5);
    std::memcpy(&padding.value, random.bytes(width).data(), width);
    std::vector<Padding::Axis> axes;
    int64_t stride = width;
    int64_t end = width * random.below(5);
    const int64_t offset = std::exchange(end, end + width) / width * width;
    int64_t count = 1;
    for (int64_t rank = 1 + random.below(4); std::ssize(axes) < rank;) {
      const int64_t kept = axes.empty() ? random.pick({1, 5, 16, 37}) : 1 + random.below(4);
      const int64_t before = random.pick({0, 0, 1, 3});
      const int64_t size = std::max<int64_t>(before + kept + random.pick({0, 0, 1, 2}),
                                             axes.empty() ? std::max(kMaxWidth / width, 2) : 1);
      axes.push_back({size, before, kept, stride});
      padding.add_outer_axis(axes.back());
      end += (kept - 1) * stride;
      stride = stride * kept + random.pick({0, 0, 3}) * width;
      count *= size;
    }
    src = random.bytes(end);
    expected = actual = random.bytes(count * width);
    padding.src = address_of(&src[offset]);
    padding.dst = address_of(actual.data());
    for (int64_t position = 0; position < count; ++position) {
      Address from = padding.src;
      bool is_kept = true;
      for (int64_t rest = position; const Padding::Axis& axis : axes) {
        const int64_t step = std::exchange(rest, rest / axis.size) % axis.size - axis.before;
        is_kept &= 0 <= step && step < axis.kept;
        from += step * axis.src_stride;
      }
      std::memcpy(&expected[position * width],
                  pointer_at(is_kept ? from : address_of(&padding.value)), width);
    }
  }
};

TEST(Padding, OneKernelWritesTheSourceAndItsBorder) {
  Random random(1);
  for (int i = 0; i < 300; ++i) {
    const RandomPadding sample(random);
    const cuda::Tuning tuning{.row_threads = 4};
    cuda::launch_padding(sample.padding, {nullptr, tuning});
    ASSERT_TRUE(sample.actual == sample.expected) << "case " << i;
  }
}

TEST(Padding, SoDoesTheHost) {
  Random random(2);
  for (int i = 0; i < 300; ++i) {
    const RandomPadding sample(random);
    FakeRuntime runtime(random);
    const Limits limits;
    Executor executor(runtime, limits);
    pad(executor, {}, sample.padding);
    ASSERT_TRUE(sample.actual == sample.expected) << "case " << i;
  }
}

}  // namespace
}  // namespace blit::test
