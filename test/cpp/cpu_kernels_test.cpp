// The CPU kernels at every level, under the sanitizers, with thresholds that small tensors cross.
#include <gtest/gtest.h>

#include <set>
#include <thread>

#include "csrc/core/arithmetic.h"
#include "csrc/cpu/kernels.h"
#include "csrc/cpu/level.h"
#include "csrc/cpu/tuning.h"
#include "test/cpp/samples.h"

namespace blit::test {
namespace {

void on_two_threads(int64_t count, int64_t /*grain*/, const cpu::RangeBody& body) {
  const int64_t cut = count / 3;
  if (cut == 0) return body(0, count);
  const std::jthread first(body, 0, cut);
  body(cut, count);
}

class CpuKernels : public testing::TestWithParam<cpu::Level> {
 protected:
  void SetUp() override { cpu::force_level(GetParam().name); }
  void TearDown() override {
    cpu::force_level(level_);
    cpu::tuning() = {};
  }

  DType any_dtype() { return static_cast<DType>(random_.below(cpu::kDTypeCount)); }

  PlanSink randomly_tuned() {
    constexpr int64_t kNever = int64_t{1} << 40;
    cpu::Tuning& tuning = cpu::tuning();
    tuning.thread_bytes = random_.pick<int64_t>({1, kNever});
    tuning.prefetching_work_bytes = random_.pick<int64_t>({1, kNever});
    tuning.min_quartered_bytes = random_.pick<int64_t>({1, kNever});
    tuning.min_memcpy_bytes = random_.pick<int64_t>({1, kNever});
    tuning.min_line_elements = random_.pick({1, 512});
    tuning.min_row_bytes = random_.pick({1, 256, 1 << 20});
    tuning.tile_bytes = random_.pick({1, 1000, 4096, 1 << 20});
    tuning.min_tile_run = random_.pick({1, 16});
    tuning.min_tile_count = random_.pick({1, 256});
    const cpu::Stores stores = random_.pick({cpu::Stores::ByWorkSize, cpu::Stores::Streaming});
    return [stores](const Plan& plan) { cpu::run(plan, on_two_threads, stores); };
  }

  Random random_{1};
  std::string level_ = cpu::level().name;
};

// Byte for byte, but for the sign and payload of a NaN, which a cast may choose.
bool same_but_for_nans(const Sample& sample, Bytes expected) {
  const DType dtype = sample.layout.element.dtype;
  const int width = width_of(dtype);
  const auto value_at = [&](Address address) {
    return reinterpret<Complex<double>>(read_element(address, {dtype}, {DType::ComplexDouble}));
  };
  const auto same = [](double a, double b) {
    return bits_of(a) == bits_of(b) || (std::isnan(a) && std::isnan(b));
  };
  for (int64_t i = 0; i < sample.layout.count() && expected != sample.memory; ++i) {
    const Address actual = sample.layout.address_at(i);
    uint8_t* wanted = &expected[actual - address_of(sample.memory.data())];
    const Complex<double> a = value_at(actual);
    const Complex<double> b = value_at(address_of(wanted));
    if (std::isnan(a.real + a.imag) && same(a.real, b.real) && same(a.imag, b.imag)) {
      memcpy(wanted, pointer_at(actual), width);
    }
  }
  return expected == sample.memory;
}

TEST_P(CpuKernels, CastBetweenEveryPairOfDtypes) {
  for (int pair = 0; pair < cpu::kDTypeCount * cpu::kDTypeCount; ++pair) {
    const Shape shape = random_.shape(1500);
    Sample dst(random_, shape, static_cast<DType>(pair / cpu::kDTypeCount));
    Sample src(random_, shape, static_cast<DType>(pair % cpu::kDTypeCount));
    for (Element* element : {&dst.layout.element, &src.layout.element}) {
      element->conj = is_complex(element->dtype) && random_.one_in(3);
      element->neg =
          (is_complex(element->dtype) || is_integer(element->dtype)) && random_.one_in(4);
    }
    const Bytes expected = dst.after_copy(src.layout, dst.layout.count());
    plan_copy({dst.layout, src.layout, dst.layout.count()}, {}, randomly_tuned());
    ASSERT_TRUE(same_but_for_nans(dst, expected))
        << name_of(src.layout.element.dtype) << " to " << name_of(dst.layout.element.dtype);
  }
}

TEST_P(CpuKernels, CopyAndSwapAnyLayouts) {
  for (int i = 0; i < 300; ++i) {
    const Shape shape = random_.shape(6000);
    const DType dtype = raw_dtype(random_.pick({1, 2, 4, 8, 16}));
    const Sample a(random_, shape, dtype);
    const Sample b(random_, random_.one_in(8) ? random_.reshape(shape) : shape, dtype);
    const Pair pair{a.layout, b.layout, a.layout.count()};
    const bool swaps = random_.one_in(2);
    const Bytes a_after = a.after_copy(b.layout, pair.count);
    const Bytes b_after = swaps ? b.after_copy(a.layout, pair.count) : b.memory;
    (swaps ? plan_swap : plan_copy)(pair, {}, randomly_tuned());
    ASSERT_TRUE(a.memory == a_after && b.memory == b_after) << "case " << i;
  }
}

// Random layouts seldom start a cache line or have rows of whole ones, which stream differently.
TEST_P(CpuKernels, StreamShortRowsWithGapsOrOfOneValue) {
  for (int i = 0; i < 300; ++i) {
    const Element from{raw_dtype(1 << random_.below(4))};
    const Element to = random_.one_in(2) ? from : Element{DType::Int};
    const int64_t length = random_.pick({3, 16, 24, 64, 128, 130, 200});
    const int64_t rows = random_.pick({1, 2, 17, 150});
    Layout src{0, from, {{length, 1}, {rows, length + random_.pick({1, 64, 100})}}};
    if (random_.one_in(3)) src.axes = {{length, 0}, {rows, 1}};
    for (Axis& axis : src.axes) axis.stride *= from.width();
    const Bytes source = random_.bytes(src.span().bytes());
    src.data = address_of(source.data());
    Sample dst(random_, {1}, to.dtype);
    dst.memory = random_.bytes(src.count() * to.width() + 3 * cpu::kLineBytes);
    const Address line = round_up(address_of(dst.memory.data()) + 1, cpu::kLineBytes);
    dst.layout = Layout::contiguous(line + random_.pick({0, 0, 8}), to, src.count());
    const Bytes expected = dst.after_copy(src, src.count());
    cpu::tuning().max_joined_narrowing = random_.pick({1, 16});
    plan_copy({dst.layout, src, src.count()}, {},
              [](const Plan& plan) { cpu::run(plan, on_two_threads, cpu::Stores::Streaming); });
    ASSERT_TRUE(dst.memory == expected) << "case " << i;
  }
}

// Random shapes seldom have the many short axes, or the long lines of tiny cells, that these need.
TEST_P(CpuKernels, PatchesStepsAndRepeats) {
  const std::vector<Axes> sources = {
      {{3, 1}, {301, 4}},                                // Three channels of four.
      {{2, 0}, {130, 1}, {2, 0}, {3, 130}},              // Upsampling.
      {{3, 0}, {200, 1}},                                // Each element three times.
      {{150, 2}, {5, 600}},                              // Downsampling.
      {{7, 1}, {7, 70}, {3, 4900}, {10, 7}, {10, 490}},  // Patches.
      {{3, 3}, {3, 1}, {600, 9}},                        // Small matrices.
      {{70, 300}, {150, 2}},                             // A transposition of every other column.
      {{512, 1024}, {512, 2}},                           // The same, in the largest tiles.
  };
  std::set<std::string> reached;
  for (int i = 0; i < 160; ++i) {
    const Element from{raw_dtype(1 << random_.below(4))};
    const Element to = random_.one_in(2) ? from : Element{DType::Int};
    Layout src{0, from, sources[i % (i < 16 ? 8 : 7)]};
    for (Axis& axis : src.axes) axis.stride *= from.width();
    const Bytes source = random_.bytes(src.span().bytes());
    src.data = address_of(source.data());
    Sample dst(random_, {1}, to.dtype);
    dst.memory = random_.bytes(src.count() * to.width());
    dst.layout = Layout::contiguous(address_of(dst.memory.data()), to, src.count());
    const Bytes expected = dst.after_copy(src, src.count());
    const PlanSink run = randomly_tuned();
    plan_copy({dst.layout, src, src.count()}, {}, [&](Plan& plan) {
      reached.insert(cpu::kernel_name(plan));
      run(plan);
    });
    ASSERT_TRUE(dst.memory == expected) << "case " << i;
  }
  for (const char* walk : {"listed", "uniform rows", "cells", "lines", "tile"})
    EXPECT_TRUE(reached.contains(walk)) << walk;
}

TEST_P(CpuKernels, TheLargestTilesFitTheirBuffers) {
  constexpr int64_t kSide = 512;
  cpu::tuning().tile_bytes = cpu::tuning().min_tile_bytes = 1 << 30;
  const Bytes original = random_.bytes(kSide * kSide * 2);
  Bytes a(original.size());
  Bytes b = original;
  const Layout rows = Layout::contiguous(address_of(a.data()), {DType::Short}, kSide * kSide);
  const Layout columns{address_of(b.data()), {DType::Short}, {{kSide, 2 * kSide}, {kSide, 2}}};
  const PlanSink run = [](const Plan& plan) { cpu::run(plan, serial_for); };
  plan_swap({rows, columns, rows.count()}, {}, run);
  EXPECT_EQ(b, Bytes(b.size()));
  EXPECT_NE(a, original);
  plan_copy({columns, rows, rows.count()}, {}, run);
  EXPECT_EQ(b, original);
}

TEST_P(CpuKernels, FillAddAndSequenceFollowTheScalarRules) {
  for (int i = 0; i < 300; ++i) {
    const DType dtype = any_dtype();
    Action action = random_.pick({Action::Fill, Action::Add, Action::Sequence});
    if (dtype == DType::Bool || (action == Action::Sequence && is_complex(dtype))) {
      action = Action::Fill;
    }
    const Sample dst(random_, random_.shape(3000), dtype);
    const Complex<double> numbers{-7.3, 0.11};
    const Bits128 value = read_element(address_of(&numbers), {DType::ComplexDouble},
                                       operand_element(action, {dtype}));
    const uint64_t step = is_integer(dtype) ? 0x123456789ABCDEF1 : bits_of(numbers.imag);
    Bytes expected = dst.memory;
    visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
      for (int64_t k = 0; k < dst.layout.count(); ++k) {
        const Address element = dst.layout.address_at(k);
        T result = reinterpret<T>(value);
        if constexpr (kCanAdd<T>) {
          if (action == Action::Add) result = add(load_unaligned<T>(element), value);
        }
        if constexpr (kCanCount<T>) {
          if (action == Action::Sequence) result = sequence_term<T>(value.low, step, k);
        }
        memcpy(&expected[element - address_of(dst.memory.data())], &result, sizeof(T));
      }
    });
    plan_update({action, dst.layout, {value, 0, {}}, step}, {}, randomly_tuned());
    ASSERT_TRUE(same_but_for_nans(dst, expected)) << name_of(action) << " " << name_of(dtype);
  }
}

TEST_P(CpuKernels, CopyBytesStartsAndEndsAnywhere) {
  for (int i = 0; i < 500; ++i) {
    const Bytes src = random_.bytes(1 + random_.below(random_.pick({100, 5000})));
    Bytes dst = random_.bytes(static_cast<int64_t>(src.size()) + 128);
    const int64_t offset = random_.below(128);
    Bytes expected = dst;
    std::copy(src.begin(), src.end(), expected.begin() + offset);
    cpu::copy_bytes(address_of(dst.data()) + offset, address_of(src.data()),
                    static_cast<int64_t>(src.size()),
                    random_.pick({cpu::Stores::ByWorkSize, cpu::Stores::Streaming}));
    ASSERT_EQ(dst, expected);
  }
}

TEST_P(CpuKernels, SmallWorkStartsNoThreads) {
  const Sample dst(random_, {40, 50}, DType::Float);
  const Sample src(random_, {40, 50}, DType::Short);
  const Bytes expected = dst.after_copy(src.layout, 2000);
  plan_copy({dst.layout, src.layout, 2000}, {}, [](const Plan& plan) {
    cpu::run(plan, [](int64_t, int64_t, const cpu::RangeBody&) { FAIL(); });
  });
  EXPECT_EQ(dst.memory, expected);
}

INSTANTIATE_TEST_SUITE_P(, CpuKernels, testing::ValuesIn(cpu::available_levels()),
                         [](const auto& level) { return level.param.name; });

}  // namespace
}  // namespace blit::test
