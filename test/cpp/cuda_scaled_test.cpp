// The kernels of the scaled casts, run on the host.
#include "test/cpp/cuda_on_host.h"
// The shim must come first.
#include <gtest/gtest.h>

#include <set>

#include "csrc/cpu/batches.h"
#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/rows.cuh"
#include "csrc/cuda/scaled/convert_batch.cuh"
#include "csrc/cuda/scaled/quantize_across.cuh"
#include "csrc/cuda/scaled/reduce.cuh"
#include "csrc/cuda/tile/cache.h"
#include "csrc/cuda/tile/tile.cuh"
#include "csrc/scaled/quantize.h"
#include "test/cpp/scaled_samples.h"

namespace blit::test {
namespace {

#ifdef __SANITIZE_THREAD__
constexpr int kRounds = 1;  // Starting a block's threads is slow there.
#else
constexpr int kRounds = 4;
#endif

const cuda::Tuning kWarps{.row_threads = 32,
                          .max_tile_bytes = 4096,
                          .max_tile_threads = 32,
                          .strided_threads = 32,
                          .few_strided_threads = 32,
                          .batch_threads = 32,
                          .elements_for_each_turn = 500};
const cuda::Launcher kOnWarps{nullptr, kWarps};

template <int DstWidth, int SrcWidth>
class KernelRuntime final : public FakeRuntime {
 public:
  using FakeRuntime::FakeRuntime;
  using FakeRuntime::run;
  std::set<Walk>* walks = nullptr;
  int* even_with_blocks = nullptr;

  void run(Queue /*queue*/, const Plan& plan, bool /*streaming*/) override {
    if (plan.action != Action::Convert) return cpu::run(plan, serial_for);
    const cuda::Located located(plan);
    const Terms& terms = plan.formula->terms;
    const cuda::Convert<DstWidth, SrcWidth, cuda::Located> action(plan.conversion, terms, located);
    const cuda::Convert<DstWidth, SrcWidth, cuda::Even> even(plan.conversion, terms,
                                                             cuda::Even(located));
    const auto is_even = [&](int lanes) {
      const bool suits = cuda::Even::suits(plan, located, lanes);
      *even_with_blocks += suits && lanes > 1 && !located.scales.is_constant() ? 1 : 0;
      return suits;
    };
    // Tensors this small would seldom get rows.
    const Walk walk = plan.walk == Walk::Tile ? plan.walk : cuda::repeated_walk(plan, {});
    walks->insert(walk);
    if (walk == Walk::Strided)
      return cuda::launch_elements<cuda::StridedMap>(plan, action, kOnWarps);
    if (walk != Walk::Tile) {
      return is_even(cuda::convert_lanes(DstWidth, SrcWidth, true))
                 ? cuda::launch_rows(plan, even, kOnWarps)
                 : cuda::launch_rows(plan, action, kOnWarps);
    }
    const cuda::TileLaunch& tiles =
        *cuda::cached_tiles(plan, kWarps, kSomeGpu, [] { return true; });
    is_even(tiles.lanes) ? cuda::launch_tiles(plan, tiles, even, kOnWarps)
                         : cuda::launch_tiles(plan, tiles, action, kOnWarps);
  }
};

template <int DstWidth, int SrcWidth>
void check_walks(std::initializer_list<DType> to, std::initializer_list<DType> from) {
  Random random(DstWidth);
  std::set<Walk> walks;
  int even_with_blocks = 0;
  for (int i = 0; i < 60 + 80 * kRounds; ++i) {
    KernelRuntime<DstWidth, SrcWidth> runtime(random);
    runtime.walks = &walks;
    runtime.even_with_blocks = &even_with_blocks;
    ScaledSamples samples(random, runtime);
    const Shape shape = i % 2 == 0 ? random.shape(2500)
                                   : Shape{8 * (1 + random.below(9)), 8 * (1 + random.below(3)),
                                           1 + random.below(3)};
    const Side dst = samples.side(shape, random.pick(to), {});
    const Converting work =
        samples.converting(dst, samples.side(shape, random.pick(from), {}), kHost);
    const Bytes expected = converted_on_host(work, samples.memory_of(dst));
    Limits limits;
    limits.walk.min_tile_count = random.pick({4, 4, 300});
    Executor executor(runtime, limits);
    convert(executor, work);
    ASSERT_TRUE(samples.memory_of(dst) == expected) << "case " << i;
  }
  EXPECT_EQ(walks.size(), 4);
  EXPECT_GE(even_with_blocks, kRounds);
}

TEST(CudaScaled, EveryWalkFindsItsFactorsAndDraws) {
  check_walks<1, 1>({DType::Char, DType::Float8_e4m3fn, DType::Float8_e5m2fnuz},
                    {DType::Byte, DType::Float8_e5m2});
  check_walks<2, 4>({DType::Short, DType::Half, DType::BFloat16}, {DType::Float});
}

TEST(CudaScaled, AHurriedDivisionIsExact) {
  Random random(4);
  const auto any_float = [&](int least_exponent, int exponents) {
    const int64_t exponent = 127 + least_exponent + random.below(exponents);
    return reinterpret<float>(static_cast<uint32_t>(exponent << 23 | random.below(1 << 23)));
  };
  for (int i = 0; i < 200'000; ++i) {
    const float divisor = any_float(-60, 120);
    // Two of them lie about a tie of float8.
    const float tie = divisor * static_cast<float>(17 + 2 * random.below(8));
    const float dividends[] = {any_float(-127, 183), -any_float(-127, 183), -0.0F, tie,
                               std::nextafter(tie, 0.0F)};
    float quotients[std::size(dividends)];
    std::ranges::copy(dividends, quotients);
    cuda::divide(quotients, divisor, true, {});
    for (size_t k = 0; k < std::size(dividends); ++k) {
      const float exact = dividends[k] / divisor;
      const auto in_sight = [](float x) {
        return std::abs(x) < 0x1p-45F ? std::copysign(0.0F, x) : x;
      };
      ASSERT_EQ(bits_of(in_sight(quotients[k])), bits_of(in_sight(exact)))
          << std::hexfloat << dividends[k] << " / " << divisor;
    }
  }
}

TEST(CudaScaled, AListsEntriesKeepTheirNumbersAcrossTables) {
  Random random(1);
  std::vector<Bytes> srcs;
  std::vector<Bytes> dsts[2];
  const Terms terms{.scale = {3e4F}, .draws = {.wanted = true, .seed = 9}};
  FormulaBatch batches[2];
  for (uint32_t i = 0; i < cuda::kNumberedRunsPerLaunch + 20; ++i) {
    const int64_t count = 1 + random.below(i % 100 == 0 ? 900 : 20);
    const int64_t skip = 2 * random.below(5);
    const Address src = address_of(srcs.emplace_back(random.bytes(4 * count)).data());
    for (const int k : {0, 1}) {
      const Address dst = address_of(dsts[k].emplace_back(skip + 2 * count).data()) + skip;
      batches[k].runs.push_back({{dst, src, count}, 3 * i});
    }
  }
  batches[0].conversion = {{DType::BFloat16}, {DType::Float}};
  batches[0].terms = terms;
  cpu::run(batches[0], serial_for);
  cuda::launch_numbered_runs(
      batches[1].runs, cuda::Convert<2, 4, cuda::Contiguous>(batches[0].conversion, terms, {}),
      kOnWarps);
  EXPECT_TRUE(dsts[0] == dsts[1]);
}

TEST(CudaScaled, AReductionOfAnyLayout) {
  Random random(2);
  int with_vectors = 0;
  for (int i = 0; i < 15 * kRounds; ++i) {
    FakeRuntime runtime(random);
    ScaledSamples samples(random, runtime);
    const bool dense = i % 2 == 0;
    const Shape shape =
        dense ? Shape{8 * (1 + random.below(40)), 1 + random.below(9)} : random.shape(500);
    const Side src = samples.side(shape, DType::BFloat16, {}, dense);
    Reduction reduction{0, src.data, src.element, {}, {448, random.one_in(2)}};
    int64_t bytes = 4;
    for (const Axis& axis : src.axes) {
      const bool inside = !random.one_in(3);
      reduction.axes.push_back({axis.size, inside ? 0 : bytes, axis.stride});
      bytes *= inside ? 1 : axis.size;
    }
    sort_and_merge(reduction.axes, &JointAxis::src_stride);
    if (reduction.axes.empty()) continue;
    with_vectors += cuda::ReduceGeometry::takes_vectors(reduction) ? 1 : 0;
    const Bytes expected(bytes);
    const Bytes actual(bytes);
    reduction.scales = address_of(expected.data());
    cpu::run(reduction, serial_for);
    reduction.scales = address_of(actual.data());
    cuda::launch_reduction<2>(reduction, kOnWarps);
    ASSERT_EQ(actual, expected) << "case " << i;
  }
  EXPECT_GT(with_vectors, kRounds);
}

TEST(CudaScaled, OnePassGivesWhatTwoDo) {
  Random random(3);
  int across = 0;
  int with_twin = 0;
  for (int i = 0; i < 12 * kRounds; ++i) {
    FakeRuntime runtime(random);
    ScaledSamples samples(random, runtime);
    const Shape shape{random.pick({24, 64, 96, 320}), random.pick({3, 16, 16, 48}),
                      random.pick({1, 1, 2})};
    const Shape extents{std::min<int64_t>(random.pick({1, 8, 32, 40, 999}), shape[0]),
                        std::min<int64_t>(random.pick({1, 2, 16, 32}), shape[1]), 1};
    Quantizing work;
    work.src =
        samples.side(shape, random.pick({DType::BFloat16, DType::Half, DType::Float}), {}, true);
    work.dst = samples.side(shape, random.pick({DType::Float8_e4m3fn, DType::Char}), {}, true);
    work.scale =
        samples.side({ceil_div(shape[0], extents[0]), ceil_div(shape[1], extents[1]), shape[2]},
                     random.pick({DType::Float, DType::Float8_e8m0fnu}), {}, random.one_in(2));
    work.twin = samples.side({shape[1], shape[0], shape[2]}, work.dst.element.dtype, {}, true);
    std::swap(work.twin->axes[0], work.twin->axes[1]);
    if (random.one_in(3)) work.twin.reset();
    for (const int64_t extent : extents) work.extents.push_back(extent);
    const std::optional<BlockQuantization> pass = as_one_pass(work);
    ASSERT_TRUE(pass || !work.scale.is_aligned());
    if (!pass || work.src.layout().count() > 8000) continue;
    if (pass->twin == 0) work.twin.reset();

    Quantizing expected = work;
    expected.dst = samples.twin_of(work.dst, {});
    expected.scale = samples.twin_of(work.scale, {});
    if (work.twin) expected.twin = samples.twin_of(*work.twin, {});
    const Limits limits;
    Executor executor(runtime, limits);
    quantize(executor, expected);
    across += pass->is_across_rows() ? 1 : 0;
    pass->is_across_rows() ? cuda::launch_quantization_across(*pass, kOnWarps)
                           : cuda::launch_quantization(*pass, kOnWarps);
    ASSERT_EQ(samples.memory_of(work.scale), samples.memory_of(expected.scale)) << "case " << i;
    ASSERT_TRUE(samples.memory_of(work.dst) == samples.memory_of(expected.dst)) << "case " << i;
    if (!work.twin || !expected.twin) continue;
    ++with_twin;
    ASSERT_TRUE(samples.memory_of(*work.twin) == samples.memory_of(*expected.twin)) << "case " << i;
  }
  EXPECT_GE(with_twin, kRounds - 1);
  EXPECT_GE(across, kRounds - 1);
}

}  // namespace
}  // namespace blit::test
