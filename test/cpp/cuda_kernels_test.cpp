// The CUDA kernels' index logic, run on the host.
#include "test/cpp/cuda_on_host.h"
// The shim must come first.
#include <gtest/gtest.h>

#include <functional>
#include <numeric>
#include <set>

#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/indexed/sparse.cuh"
#include "csrc/cuda/quick_cast.cuh"
#include "csrc/cuda/rows.cuh"
#include "csrc/cuda/strided.cuh"
#include "csrc/cuda/swap.cu"  // NOLINT(bugprone-suspicious-include): few enough to take whole.
#include "csrc/cuda/tile/tile.cuh"
#include "test/cpp/samples.h"

// In the library each of these has the kernels for all widths, which would take minutes to compile.
namespace blit::cuda {
namespace {

struct {
  std::function<void()> rows;
  std::function<void(const TileLaunch&)> tiles;
  std::function<void()> strided;
  std::function<void()> reshape;
} kernels;

}  // namespace

const DeviceFacts& facts_of_current_device() { return test::kSomeGpu; }
bool is_capturing(CUstream_st* /*stream*/) { return true; }
void run_rows(const Plan& /*plan*/, const Launcher& /*launcher*/) { kernels.rows(); }
void run_tiles(const Plan& /*plan*/, const TileLaunch& tiles, const Launcher& /*launcher*/) {
  kernels.tiles(tiles);
}
void run_strided(const Plan& /*plan*/, const Launcher& /*launcher*/) { kernels.strided(); }
void run_reshape(const Plan& /*plan*/, const Launcher& /*launcher*/) { kernels.reshape(); }
void run_convert(const Plan& /*plan*/, const Launcher& /*launcher*/) { FAIL() << "not a copy"; }
void run_convert(const Plan& plan, const TileLaunch& /*tiles*/, const Launcher& launcher) {
  run_convert(plan, launcher);
}
void run_update(const Plan& /*plan*/, const Launcher& /*launcher*/) { FAIL() << "not a transfer"; }

}  // namespace blit::cuda

namespace blit::test {
namespace {

using cuda::Launcher;
#ifdef __SANITIZE_THREAD__
constexpr int kCases = 15;  // Starting a block's threads is slow there, and one case shows a race.
#else
constexpr int kCases = 120;
#endif

// Few threads and small tiles, so that small tensors take many blocks.
cuda::Tuning random_tuning(Random& random) {
  cuda::Tuning tuning;
  tuning.row_threads = tuning.max_tile_threads = tuning.few_strided_threads = 32;
  tuning.long_row_bytes = random.pick({128, 2048});
  tuning.widening_row_threads = tuning.batch_threads = 32;
  tuning.max_tile_bytes = random.pick({4096, 32768});
  return tuning;
}

// Through the library's own choice of a kernel.
template <class Action>
void launch_transfer(const Plan& plan, const Action& action, const Launcher& launcher) {
  cuda::kernels = {[&] { cuda::launch_rows(plan, action, launcher); },
                   [&](const auto& tiles) { cuda::launch_tiles(plan, tiles, action, launcher); },
                   [&] { cuda::launch_elements<cuda::StridedMap>(plan, action, launcher); },
                   [&] { cuda::launch_elements<cuda::ReshapeMap>(plan, action, launcher); }};
  cuda::run(plan, launcher);
}

// Runs `launch` on the plans for random pairs, which must reach every walk.
template <class Launch>
void check_pairs(Action action, DType to, DType from, const Launch& launch) {
  Random random(static_cast<int>(to) * 100 + static_cast<int>(from));
  constexpr size_t kWalks = 5;
  std::set<Walk> reached;
  for (int i = 0; i < kCases || (reached.size() < kWalks && i < 1200); ++i) {
    const Shape shape = random.shape(8000);
    const Sample dst(random, shape, to);
    const Sample src(random, random.one_in(8) ? random.reshape(shape) : shape, from);
    const Pair pair{dst.layout, src.layout, dst.layout.count()};
    const cuda::Tuning tuning = random_tuning(random);
    const cuda::WalkLimits limits{.min_tile_count = random.pick({1, 500})};
    const size_t reached_before = reached.size();
    std::vector<Plan> plans;
    (action == Action::Swap ? plan_swap : plan_copy)(pair, {}, [&](Plan& plan) {
      cuda::choose_walk(plan, limits);
      reached.insert(plan.walk);
      plans.push_back(plan);
    });
    if (i >= kCases && reached.size() == reached_before) continue;  // Only a rare walk is wanted.
    const Bytes dst_after = dst.after_copy(src.layout, pair.count);
    const Bytes src_after =
        action == Action::Swap ? src.after_copy(dst.layout, pair.count) : src.memory;
    std::string described;
    for (const Plan& plan : plans) {
      described += to_string(plan);
      launch(plan, Launcher{nullptr, tuning});
    }
    ASSERT_TRUE(dst.memory == dst_after && src.memory == src_after) << described;
  }
  EXPECT_EQ(reached.size(), kWalks);
}

template <DType To, DType From>
void check_cast() {
  check_pairs(Action::Cast, To, From, [](const Plan& plan, const Launcher& launcher) {
    launch_transfer(plan, cuda::Cast<width_of(To), width_of(From)>(plan), launcher);
  });
}

class CudaKernelsByWidth : public testing::TestWithParam<int> {};

TEST_P(CudaKernelsByWidth, Copy) {
  const DType dtype = raw_dtype(GetParam());
  check_pairs(Action::Copy, dtype, dtype, [](const Plan& plan, const Launcher& launcher) {
    visit_width(plan.dst_width(), [&](auto width) {
      launch_transfer(plan, cuda::CopyBits<decltype(width)::value>{}, launcher);
    });
  });
}

TEST_P(CudaKernelsByWidth, Swap) {
  const DType dtype = raw_dtype(GetParam());
  check_pairs(Action::Swap, dtype, dtype, [](const Plan& plan, const Launcher& launcher) {
    cuda::visit_swap(plan, [&](const auto& action) { launch_transfer(plan, action, launcher); });
  });
}

INSTANTIATE_TEST_SUITE_P(, CudaKernelsByWidth, testing::Values(1, 2, 4, 8, 16));

TEST(CudaKernels, WideningCast) { check_cast<DType::ComplexDouble, DType::Short>(); }
TEST(CudaKernels, NarrowingCast) { check_cast<DType::Char, DType::ComplexDouble>(); }
TEST(CudaKernels, CastByTable) { check_cast<DType::Float8_e5m2, DType::Char>(); }

template <DType To, DType From>
void check_quick_cast() {
  check_pairs(Action::Cast, To, From, [](const Plan& plan, const Launcher& launcher) {
    ASSERT_TRUE(cuda::is_quick_cast(plan.conversion));
    launch_transfer(plan, cuda::QuickCast<width_of(To), width_of(From)>(plan), launcher);
  });
}

TEST(CudaKernels, QuickCasts) {
  check_quick_cast<DType::Half, DType::Byte>();
  check_quick_cast<DType::BFloat16, DType::Float8_e4m3fn>();
  check_quick_cast<DType::Float8_e4m3fn, DType::Half>();
  check_quick_cast<DType::Float8_e4m3fn, DType::BFloat16>();
}

TEST(CudaKernels, SequenceCountsInRowMajorOrder) {
  Random random(1);
  for (int i = 0; i < kCases; ++i) {
    const Sample dst(random, random.shape(4000), DType::Int);
    std::vector<int32_t> terms(dst.layout.count());
    std::iota(terms.begin(), terms.end(), 7);
    const auto count = static_cast<int64_t>(terms.size());
    const Bytes expected =
        dst.after_copy(Layout::contiguous(address_of(terms.data()), {DType::Int}, count), count);
    const cuda::Tuning tuning = random_tuning(random);
    plan_update({Action::Sequence, dst.layout, {{7, 0}, 0, {}}, 1}, {}, [&](Plan& plan) {
      cuda::choose_walk(plan, {});
      const cuda::Sequence<4> action(plan);
      if (plan.walk != Walk::Strided) return cuda::launch_rows(plan, action, {nullptr, tuning});
      cuda::launch_elements<cuda::StridedMap>(plan, action, {nullptr, tuning});
    });
    ASSERT_EQ(dst.memory, expected);
  }
}

TEST(CudaKernels, ScatterKeepsTheLastOfEqualKeysAndFindsTheFirstInvalidOne) {
  Random random(2);
  const cuda::Tuning tuning = random_tuning(random);
  std::vector<int64_t> keys(500);
  for (int64_t& key : keys) key = random.below(100);
  keys[77] = 100;
  keys[300] = -1;
  const Bytes values = random.bytes(500);
  Bytes dst(100);
  Bytes expected(100);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (i != 77 && i != 300) expected[keys[i]] = values[i];
  }
  std::vector<uint64_t> table(cuda::sparse_table_buckets(500));
  const cuda::Keys entries{keys.data(), 500, 100};
  cuda::launch_scatter(Layout::contiguous(address_of(dst.data()), {}, 100), entries,
                       address_of(values.data()), address_of(table.data()),
                       cuda::sparse_table_buckets(500), {nullptr, tuning});
  EXPECT_EQ(dst, expected);

  cuda::Atomic64 first = 500;
  cuda::launch(cuda::find_invalid_key_kernel, 16, 32, 0, {nullptr, tuning}, entries, &first);
  EXPECT_EQ(first, 77);
}

template <class Index>
void check_division(int64_t largest) {
  Random random(3);
  for (int i = 0; i < 20000; ++i) {
    const int64_t divisor = 1 + random.below(std::max<int64_t>(largest >> random.below(62), 1));
    const int64_t near_a_multiple = largest / divisor * divisor - random.below(2);
    for (const int64_t dividend : {largest, near_a_multiple, random.below(largest)}) {
      auto quotient = static_cast<Index>(dividend);
      ASSERT_EQ(Divisor<Index>(divisor).split(quotient), dividend % divisor);
      ASSERT_EQ(quotient, dividend / divisor);
    }
  }
}

TEST(CudaKernels, DivisionIsExactUpToHalfTheRange) {
  check_division<uint32_t>(INT32_MAX);
  check_division<uint64_t>(INT64_MAX);
}

TEST(Kernels, AnIndexMapAgreesWithDivisionAtAnySpan) {
  Random random(5);
  for (int i = 0; i < 3000; ++i) {
    JointAxes axes;
    const int64_t reach = int64_t{1} << random.pick({20, 29, 31, 40});
    for (int64_t left = int64_t{1} << 30; axes.size() < 5 && !random.one_in(5);
         left /= axes.back().size) {
      const int64_t size = std::max<int64_t>(left >> random.below(31), 1) - random.below(2);
      const int64_t most = reach / std::max<int64_t>(size, 1) + 1;
      axes.push_back(
          {std::max<int64_t>(size, 1), random.below(most), random.below(2 * most) - most});
    }
    const int64_t count = count_of(axes);
    for (const int64_t index : {random.below(count), count - 1, count + 5}) {
      cuda::Place expected{1000, 2000};
      for (int64_t rest = std::min(index, count - 1); const JointAxis& axis : axes) {
        expected.dst += rest % axis.size * axis.dst_stride;
        expected.src += rest % axis.size * axis.src_stride;
        rest /= axis.size;
      }
      const cuda::Place found = cuda::IndexMap({1000, 2000}, axes)(static_cast<uint32_t>(index));
      ASSERT_EQ(std::pair(found.dst, found.src), std::pair(expected.dst, expected.src))
          << "case " << i;
    }
  }
}

}  // namespace
}  // namespace blit::test
