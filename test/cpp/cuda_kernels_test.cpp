// The CUDA kernels' index logic, run on the host.
#include "test/cpp/cuda_on_host.h"
// The shim must come first.
#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "csrc/cuda/byte_transpose.cuh"
#include "csrc/cuda/packed.cuh"
#include "csrc/cuda/sparse.cuh"
#include "csrc/cuda/swap.cuh"
#include "csrc/cuda/transpose.cuh"
#include "test/cpp/samples.h"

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
  tuning.row_threads = tuning.tile_threads = tuning.packed_threads = tuning.strided_threads = 32;
  tuning.long_row_bytes = random.pick({128, 2048});
  tuning.widening_row_threads = tuning.batch_threads = 32;
  tuning.tile_bytes = tuning.large_tile_bytes = random.pick({2048, 16384, 32768});
  tuning.packed_tile_bytes = random.pick({1024, 16384});
  return tuning;
}

template <class Action>
void launch_transfer(const Plan& plan, const Action& action, const Launcher& launcher) {
  switch (plan.walk) {
    case Walk::Dense:
    case Walk::Rows: return cuda::launch_rows(plan, action, launcher);
    case Walk::Transpose: return cuda::launch_transpose(plan, action, launcher);
    case Walk::Packed: return cuda::launch_packed(plan, action, launcher);
    case Walk::Strided: return cuda::launch_elements<cuda::StridedMap>(plan, action, launcher);
    case Walk::Reshape: return cuda::launch_elements<cuda::ReshapeMap>(plan, action, launcher);
  }
}

// Runs `launch` on the plans for random pairs, which must reach `walks` different walks.
template <class Launch>
void check_pairs(Action action, DType to, DType from, size_t walks, const Launch& launch) {
  Random random(static_cast<int>(to) * 100 + static_cast<int>(from));
  std::set<Walk> reached;
  for (int i = 0; i < kCases || (reached.size() < walks && i < 1200); ++i) {
    const Shape shape = random.shape(8000);
    const Sample dst(random, shape, to);
    const Sample src(random, random.one_in(8) ? random.reshape(shape) : shape, from);
    const Pair pair{dst.layout, src.layout, dst.layout.count()};
    const Bytes dst_after = dst.after_copy(src.layout, pair.count);
    const Bytes src_after =
        action == Action::Swap ? src.after_copy(dst.layout, pair.count) : src.memory;
    const cuda::Tuning tuning = random_tuning(random);
    std::string plans;
    (action == Action::Swap ? plan_swap : plan_copy)(pair, {}, [&](const Plan& plan) {
      reached.insert(plan.walk);
      plans += to_string(plan);
      launch(plan, Launcher{nullptr, tuning});
    });
    ASSERT_TRUE(dst.memory == dst_after && src.memory == src_after) << plans;
  }
  EXPECT_EQ(reached.size(), walks);
}

template <DType To, DType From>
void check_cast() {
  check_pairs(Action::Cast, To, From, 6, [](const Plan& plan, const Launcher& launcher) {
    launch_transfer(plan, cuda::Cast<width_of(To), width_of(From)>(plan), launcher);
  });
}

class CudaKernelsByWidth : public testing::TestWithParam<int> {};

TEST_P(CudaKernelsByWidth, Copy) {
  const DType dtype = raw_dtype(GetParam());
  check_pairs(Action::Copy, dtype, dtype, 6, [](const Plan& plan, const Launcher& launcher) {
    visit_width(plan.dst_element.width(), [&](auto width) {
      launch_transfer(plan, cuda::CopyBits<decltype(width)::value>{}, launcher);
    });
  });
}

TEST_P(CudaKernelsByWidth, Swap) {
  const DType dtype = raw_dtype(GetParam());
  check_pairs(Action::Swap, dtype, dtype, 5, [](const Plan& plan, const Launcher& launcher) {
    visit_width(plan.dst_element.width(),
                [&](auto width) { cuda::launch_swap<decltype(width)::value>(plan, launcher); });
  });
}

INSTANTIATE_TEST_SUITE_P(, CudaKernelsByWidth, testing::Values(1, 2, 4, 8, 16));

TEST(CudaKernels, WideningCast) { check_cast<DType::ComplexDouble, DType::Short>(); }
TEST(CudaKernels, NarrowingCast) { check_cast<DType::Char, DType::ComplexDouble>(); }
TEST(CudaKernels, CastByTable) { check_cast<DType::Float8_e5m2, DType::Char>(); }

TEST(CudaKernels, EveryTileFitsInSharedMemory) {
  Random random(5);
  const auto size = [&] { return (8 << random.below(9)) + random.pick({0, 1, 4, 16}); };
  for (int i = 0; i < 20000; ++i) {
    const Element to{raw_dtype(1 << random.below(5))};
    const Element from{raw_dtype(1 << random.below(5))};
    const int64_t rows = size();
    const int64_t columns = size();
    const Pair pair{{0, to, {{rows, to.width()}, {columns, rows * to.width()}}},
                    {0, from, {{rows, columns * from.width()}, {columns, from.width()}}},
                    rows * columns};
    plan_copy(pair, {.max_packed_channels = 0}, [](const Plan& plan) {
      cuda::visit_transfer(plan, [&]<class Action>(const Action&) {
        using Shape = cuda::TransposeShape<Action>;
        constexpr int kCastTable = 256;
        ASSERT_LE(Shape::shared_bytes(Shape::geometry(plan, {})) + kCastTable, 48 << 10);
      });
    });
  }
}

TEST(CudaKernels, ByteTilesEndAnywhere) {
  Random random(4);
  const cuda::Tuning tuning{.min_byte_tile_run = 17, .byte_tile_band = 2};
  for (int i = 0; i < kCases / 15; ++i) {
    const int64_t rows = random.pick({17, 225, 226, 240, 241, 500});
    const int64_t columns = random.pick({17, 112, 113, 250});
    const int64_t row_pitch = columns + random.below(16);
    const int64_t column_pitch = rows + 1 + random.below(16);
    Sample dst(random, {1}, DType::Byte);
    dst.layout.axes = {{rows, 1}, {columns, column_pitch}, {2, columns * column_pitch + 1}};
    Layout src{0, {}, {{rows, row_pitch}, {columns, 1}, {2, rows * row_pitch + 1}}};
    const int64_t skew = random.below(16);
    const Bytes source = random.bytes(skew + src.span().bytes());
    dst.memory = random.bytes(i + dst.layout.span().bytes());
    src.data = address_of(source.data()) + skew;
    dst.layout.data = address_of(dst.memory.data()) + i;
    const Bytes expected = dst.after_copy(src, src.count());
    plan_copy({dst.layout, src, src.count()}, {}, [&](const Plan& plan) {
      ASSERT_TRUE(cuda::suits_byte_tiles(plan, tuning));
      cuda::launch_byte_transpose(plan, {nullptr, tuning});
    });
    ASSERT_TRUE(dst.memory == expected) << rows << " x " << columns;
  }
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
    plan_update({Action::Sequence, dst.layout, {{7, 0}, 0, {}}, 1}, {}, [&](const Plan& plan) {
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
  std::vector<uint64_t> table(cuda::sparse_table_slots(500));
  const cuda::Keys entries{keys.data(), 500, 100};
  cuda::launch_scatter(Layout::contiguous(address_of(dst.data()), {}, 100), entries,
                       address_of(values.data()), address_of(table.data()),
                       cuda::sparse_table_slots(500), {nullptr, tuning});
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
      ASSERT_EQ(cuda::Divisor<Index>(divisor).split(quotient), dividend % divisor);
      ASSERT_EQ(quotient, dividend / divisor);
    }
  }
}

TEST(CudaKernels, DivisionIsExactUpToHalfTheRange) {
  check_division<uint32_t>(INT32_MAX);
  check_division<uint64_t>(INT64_MAX);
}

}  // namespace
}  // namespace blit::test
