// 4-bit codes to and from dense values, and both they and their scales from the values in one pass.
#pragma once

#include "csrc/core/four_bit.h"
#include "csrc/core/scale_choice.h"
#include "csrc/cuda/scaled/draws.cuh"

namespace blit::cuda {

constexpr int kFourBitLanes = 8;  // A word of codes.
using FourBitWord = Vector<1, 4>;

BLIT_DEVICE uint32_t load_bits(Address address, int width) {
  if (width == 1) return Vector<1, 1>::load(address)[0];
  return width == 2 ? Vector<2, 1>::load(address)[0] : Vector<4, 1>::load(address)[0];
}

BLIT_DEVICE float value_of(const Factor& single) {
  return single.address == 0 ? single.value : reinterpret<float>(load_bits(single.address, 4));
}

struct FourBitGeometry {
  FourBitRun run;
  Rounding rounding;
  int scale_width;
  Divisor<uint32_t> extent;

  explicit FourBitGeometry(const FourBitRun& run)
      : run(run),
        rounding(Rounding::of(run.dtype)),
        scale_width(width_of(run.scale.dtype)),
        extent(run.extent == 0 ? INT32_MAX : run.extent) {}

  // The first value of a thread's k-th word.
  template <int Count>
  static BLIT_DEVICE int first_of(int k) {
    return static_cast<int>(((blockIdx.x * Count + k) * blockDim.x + threadIdx.x) * kFourBitLanes);
  }
  BLIT_DEVICE int count() const { return static_cast<int>(run.count); }

  // It leaves bits, since making them a number would wait for them.
  BLIT_DEVICE uint32_t load_scale(uint32_t first) const {
    if (run.scale.address == 0 || first >= run.count) return bits_of(run.scale.value);
    extent.split(first);
    return load_bits(run.scale.address + int64_t{first} * scale_width, scale_width);
  }

  BLIT_DEVICE float scale_of(uint32_t loaded, float global) const {
    uint32_t bits[] = {loaded};
    if (run.scale.dtype == DType::Float8_e4m3fn) {
      bits[0] = bits_of(lane_as_float<c10::Float8_e4m3fn>(FourBitWord{{loaded}}, 0));
    } else {
      widen_factors(run.scale, bits);
    }
    return scaled(reinterpret<float>(bits[0]), global, false);
  }
};

BLIT_DEVICE void decode_four_bits(uint32_t codes, float (&values)[kFourBitLanes]) {
  BLIT_UNROLL
  for (int half = 0; half < 2; ++half) {
    const uint32_t digits = codes >> 16 * half;
    const uint32_t magnitudes = __byte_perm(static_cast<uint32_t>(kFourBitMagnitudes),
                                            kFourBitMagnitudes >> 32, digits & 0x7777);
    const uint32_t bytes = magnitudes | (__byte_perm(digits << 4, digits, 0x5140) & 0x80808080);
    // An e5m2 is the high byte of a float16.
    const Vector<2, 4> halves{{__byte_perm(bytes, 0, 0x1404), __byte_perm(bytes, 0, 0x3424)}};
    BLIT_UNROLL
    for (int i = 0; i < 4; ++i) values[4 * half + i] = lane_as_float<c10::Half>(halves, i);
  }
}

template <bool MayBeNan>
BLIT_DEVICE uint32_t encode_four_bits(const float* values) {
  uint32_t codes = 0;
  BLIT_UNROLL
  for (int i = 0; i < kFourBitLanes; ++i)
    codes = __funnelshift_r(codes,
                            MayBeNan ? four_bits_of(values[i]) : nearest_four_bits(values[i]), 4);
  return codes;
}

// The values are aligned to a vector.
template <int Width, int Count>
__global__ void decode_four_bits_kernel(const __grid_constant__ FourBitGeometry geometry) {
  const FourBitRun& run = geometry.run;
  Fetch<1, 4> codes[Count];
  uint32_t scales[Count];
  await_earlier_kernels();
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    const int first = geometry.first_of<Count>(k);
    codes[k].start(run.codes + first / 2, {first / 2, geometry.count() / 2});
    scales[k] = geometry.load_scale(first);
  }
  const float global = value_of(run.global_scale);
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    float values[kFourBitLanes];
    decode_four_bits(codes[k].finish().words[0], values);
    const float scale = geometry.scale_of(scales[k], global);
    constexpr int kLanes = std::min(kFourBitLanes, kVectorBytes / Width);
    BLIT_UNROLL
    for (int lane = 0; lane < kFourBitLanes; lane += kLanes) {
      float products[kLanes];
      BLIT_UNROLL
      for (int i = 0; i < kLanes; ++i) products[i] = scaled(values[lane + i], scale, false);
      const int first = geometry.first_of<Count>(k) + lane;
      store_window(run.values + int64_t{first} * Width, {first, geometry.count()},
                   encode<Width, false>(run.dtype, geometry.rounding, products));
    }
  }
}

// The codes are aligned to a word.
template <int Width, int Count>
__global__ void encode_four_bits_kernel(const __grid_constant__ FourBitGeometry geometry) {
  const FourBitRun& run = geometry.run;
  Fetch<Width, kFourBitLanes> fetches[Count];
  uint32_t scales[Count];
  await_earlier_kernels();
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    const int first = geometry.first_of<Count>(k);
    fetches[k].start(run.values + int64_t{first} * Width, {first, geometry.count()});
    scales[k] = geometry.load_scale(first);
  }
  const float global = value_of(run.global_scale);
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    const int first = geometry.first_of<Count>(k);
    float values[kFourBitLanes];
    decode(run.dtype, fetches[k].finish(), values);
    const float scale = geometry.scale_of(scales[k], global);
    if (run.divide) {
      divide(values, scale, are_moderate(values), {});
    } else {
      BLIT_UNROLL
      for (float& value : values) value = scaled(value, scale, false);
    }
    if (run.draws.wanted) {
      const Draws draws = with_seed_read(run.draws);
      const int64_t position = run.position + first;
      VectorDraws group = group_at(draws, position);
      if (const auto skipped = static_cast<int>(run.position % kDrawsPerGroup); skipped != 0)
        group = VectorDraws::across(group, group_at(draws, position + kDrawsPerGroup), 2 * skipped);
      BLIT_UNROLL
      for (int i = 0; i < kFourBitLanes; ++i)
        values[i] = stochastic_in_floats(values[i], group[i], Rounding{kFourBitRounding});
    }
    store_window(run.codes + first / 2, {first / 2, geometry.count() / 2},
                 FourBitWord{{encode_four_bits<true>(values)}});
  }
}

// A thread has 16 values, so a block of 32 takes two neighbours. Values and codes are aligned to
// that.
template <int Width, int Count>
__global__ void quantize_four_bits_kernel(const __grid_constant__ FourBitRun run,
                                          ScaleChoice choice) {
  constexpr int kLanes = 2 * kFourBitLanes;
  const auto seat = [](int k) { return (blockIdx.x * Count + k) * blockDim.x + threadIdx.x; };
  const auto seats = static_cast<uint32_t>(run.count / kLanes);
  Vector<Width, kLanes> loaded[Count];
  await_earlier_kernels();
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    if (seat(k) < seats) loaded[k] = loaded[k].load(run.values + int64_t{seat(k)} * kLanes * Width);
  }
  const float global = value_of(run.global_scale);
  const bool in_pairs = run.extent > kLanes;
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    float values[kLanes];
    decode(run.dtype, loaded[k], values);
    uint32_t largest = 0;
    if constexpr (Width == 2) {  // Their bits order as the magnitudes do, so two go at once.
      BLIT_UNROLL
      for (const uint32_t pair : loaded[k].words) largest = __vmaxu2(largest, pair & 0x7FFF7FFF);
      float own[1];
      decode(run.dtype, single<2>(static_cast<uint16_t>(max(largest >> 16, largest & 0xFFFF))),
             own);
      largest = magnitude_of(own[0]);
    } else {
      BLIT_UNROLL
      for (const float value : values) largest = max(largest, magnitude_of(value));
    }
    if (in_pairs) largest = max(largest, exchange_in_warp(largest, 1));
    if (seat(k) >= seats) continue;

    const auto [scale, divisor] = choice(largest, global);
    divide(values, divisor, reinterpret<float>(largest) < kModerate, {});
    Vector<4, 2> codes;
    if (divisor == divisor)
      codes = {{encode_four_bits<false>(values), encode_four_bits<false>(values + kFourBitLanes)}};
    codes.store(run.codes + int64_t{seat(k)} * (kLanes / 2));
    if (in_pairs && seat(k) % 2 != 0) continue;
    const int64_t block = in_pairs ? seat(k) / 2 : seat(k);
    const uint32_t bits = choice.bits_in_dtype(scale);
    choice.dtype() == DType::Float ? store_global<4>(run.scale.address + 4 * block, &bits)
                                   : store_global<1>(run.scale.address + block, &bits);
  }
}

template <class Choosing>
__global__ void choose_scales_kernel(const __grid_constant__ Choosing work) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index >= work.count) return;
  const auto [scale, divisor] =
      work.choice(load_bits(work.largest + 4 * index, 4), value_of(work.global_scale));
  single<4>(bits_of(divisor)).store(work.largest + 4 * index);
  single<4>(bits_of(scale)).store(work.scales + 4 * index);
}

inline void launch_four_bits(const FourBitRun& run, const Launcher& launcher) {
  const int64_t threads = launcher.tuning.row_threads;
  const auto start = [&](auto* kernel, int count) {
    launch<Start::Early>(kernel, ceil_div(run.count, threads * count * kFourBitLanes), threads, 0,
                         launcher, FourBitGeometry(run));
  };
  visit_scalable_width(width_of(run.dtype), [&]<int Width>(std::integral_constant<int, Width>) {
    if (!run.encodes) return start(decode_four_bits_kernel<Width, 4>, 4);
    if constexpr (Width > 1) start(encode_four_bits_kernel<Width, 2>, 2);
  });
}

inline void launch_four_bits(const FourBitRun& run, const ScaleChoice& choice,
                             const Launcher& launcher) {
  const int64_t threads = launcher.tuning.row_threads;
  const bool is_wide = width_of(run.dtype) == 4;
  launch<Start::Early>(is_wide ? quantize_four_bits_kernel<4, 1> : quantize_four_bits_kernel<2, 2>,
                       ceil_div(run.count, threads * (is_wide ? 2 : 4) * kFourBitLanes), threads, 0,
                       launcher, run, choice);
}

inline void launch_choosing(const ScaleChoosing& work, const Launcher& launcher) {
  const int64_t threads = launcher.tuning.row_threads;
  launch(choose_scales_kernel<ScaleChoosing>, ceil_div(work.count, threads), threads, 0, launcher,
         work);
}

}  // namespace blit::cuda
