// The GPU's 4-bit kernels on the host, against the CPU's way through scratch.
#include "test/cpp/cuda_on_host.h"
// The shim must come first.
#include <gtest/gtest.h>

#include "csrc/core/arithmetic.h"
#include "csrc/cuda/scaled/four_bit.cuh"
#include "csrc/scaled/convert.h"
#include "csrc/scaled/quantize.h"
#include "test/cpp/fake_runtime.h"

namespace blit::test {
namespace {

const cuda::Tuning kOneWarp{.row_threads = 32};

struct Flat {
  Bytes memory;
  Side side;

  Flat(FakeRuntime& runtime, Bytes bytes, DType dtype, bool has_pairs = false)
      : memory(std::move(bytes)) {
    const int width = width_of(dtype);
    side = {
        address_of(memory.data()), {dtype}, {}, {{std::ssize(memory) / width, width}}, has_pairs};
    runtime.place(memory, {});
  }
};

// Of about this size, with no NaN, whose bits may differ.
Bytes numbers(Random& random, int64_t count, DType dtype, float size) {
  Bytes bytes(count * width_of(dtype));
  for (int64_t i = 0; i < count; ++i) {
    const float value = size * static_cast<float>(1 + random.below(4000)) / 1000;
    const float sign = dtype != DType::Float8_e8m0fnu && random.one_in(2) ? -1 : 1;
    const float number = value * sign;
    const Bits128 bits = read_element(address_of(&number), {DType::Float}, {dtype});
    std::memcpy(&bytes[i * width_of(dtype)], &bits, width_of(dtype));
  }
  return bytes;
}

TEST(CudaFourBits, CastsAgreeWithTheCpu) {
  Random random(1);
  for (int i = 0; i < 200; ++i) {
    FakeRuntime runtime(random);
    const bool encodes = i % 2 == 0;
    const int64_t extent = random.pick({0, 16, 32, 24});
    const int64_t count = (1 + random.below(90)) * std::max<int64_t>(extent, 2);
    const DType dtype = random.pick(
        {DType::BFloat16, DType::Half, DType::Float, encodes ? DType::Short : DType::Float8_e5m2});
    const DType scale_dtype =
        random.pick({DType::Float, DType::Half, DType::Float8_e4m3fn, DType::Float8_e8m0fnu});
    const Flat codes(runtime, random.bytes(count / 2), DType::Byte, true);
    const Flat values(runtime, numbers(random, count, dtype, 2), dtype);
    const Flat scales(runtime, numbers(random, extent == 0 ? 1 : count / extent, scale_dtype, 30),
                      scale_dtype);
    const Flat global(runtime, numbers(random, 1, DType::Float, 0.03F), DType::Float);
    const Flat seed(runtime, random.bytes(8), DType::Long);
    const Flat actual(runtime, (encodes ? codes : values).memory, DType::Byte);

    Converting work((encodes ? codes : values).side, (encodes ? values : codes).side);
    work.placements[0].extent = extent == 0 ? count : extent;
    work.position = 2 * random.below(9);
    work.operands = {.scale = scales.side,
                     .shift = {},
                     .seed = {},
                     .global_scale = global.side,
                     .divide = encodes && random.one_in(2)};
    if (encodes && random.one_in(2)) work.operands.seed = seed.side;
    cuda::launch_four_bits(
        {encodes,
         (encodes ? actual : codes).side.data,
         (encodes ? values : actual).side.data,
         dtype,
         count,
         {.wanted = work.operands.seed.has_value(), .seed_address = seed.side.data},
         work.position,
         {0, scales.side.data, scale_dtype},
         {0, global.side.data},
         extent,
         work.operands.divide},
        {nullptr, kOneWarp});
    const Limits limits;
    Executor executor(runtime, limits);
    convert(executor, work);
    ASSERT_TRUE(actual.memory == (encodes ? codes : values).memory) << "case " << i;
  }
}

TEST(CudaFourBits, PositionsCountValues) {
  const Side codes{0, {}, {}, {{16, 1}, {3, 16}}, true};
  const Side values{0, {DType::Float}, {}, {{32, 4}, {3, 128}}};
  EXPECT_EQ(narrowed({codes, values}, 1, 2, 1).position, 64);
}

TEST(CudaFourBits, OnePassQuantizesAsTwoDo) {
  Random random(2);
  for (int i = 0; i < 100; ++i) {
    FakeRuntime runtime(random);
    const int64_t extent = random.pick({16, 32});
    const int64_t count = (2 + random.below(90)) * extent;
    const DType dtype = random.pick({DType::BFloat16, DType::Half, DType::Float});
    const DType scale_dtype =
        random.pick({DType::Float, DType::Float8_e4m3fn, DType::Float8_e8m0fnu});
    const float size = random.pick({1e-39F, 1.0F, Rounding::of(dtype).top / 4.001F});
    const Flat values(
        runtime,
        i % 4 == 0 ? random.bytes(count * width_of(dtype)) : numbers(random, count, dtype, size),
        dtype);
    const Flat global(runtime, numbers(random, 1, DType::Float, random.pick({1.0F, size / 100})),
                      DType::Float);
    const Flat codes(runtime, Bytes(count / 2), DType::Byte, true);
    const Flat scales(runtime, Bytes(count / extent * width_of(scale_dtype)), scale_dtype);
    Bytes actual_codes = codes.memory;
    Bytes actual_scales = scales.memory;

    const Quantizing work{codes.side, scales.side, values.side, {}, {extent}, global.side};
    cuda::launch_four_bits({.encodes = true,
                            .codes = address_of(actual_codes.data()),
                            .values = values.side.data,
                            .dtype = dtype,
                            .count = count,
                            .scale = {0, address_of(actual_scales.data()), scale_dtype},
                            .global_scale = {0, global.side.data},
                            .extent = extent},
                           work.choice(), {nullptr, kOneWarp});
    const Limits limits;
    Executor executor(runtime, limits);
    quantize(executor, work);
    ASSERT_TRUE(actual_scales == scales.memory) << "case " << i;
    ASSERT_TRUE(actual_codes == codes.memory) << "case " << i;
  }
}

}  // namespace
}  // namespace blit::test
