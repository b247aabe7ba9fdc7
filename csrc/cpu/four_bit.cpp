#include "csrc/cpu/four_bit.h"

#include <array>

#include "csrc/core/philox.h"

namespace blit::cpu {
namespace {

constexpr int64_t kPairsPerThread = 16 << 10;

constexpr std::array<uint16_t, 256> kPairsAsE5m2 = [] {
  const auto widened = [](int code) {
    return (kFourBitMagnitudes >> 8 * (code & 7) & 0xFF) | (code & 8) << 4;
  };
  std::array<uint16_t, 256> pairs{};
  for (int codes = 0; codes < 256; ++codes)
    pairs[codes] = static_cast<uint16_t>(widened(codes % 16) | widened(codes / 16) << 8);
  return pairs;
}();

uint8_t pair_of(float first, float second) {
  return static_cast<uint8_t>(four_bits_of(first) | four_bits_of(second) << 4);
}

void encode_by_draws(const FourBitRun& work, int64_t begin, int64_t end) {
  const Draws& draws = work.draws;
  const uint64_t seed =
      draws.seed_address == 0 ? draws.seed : *pointer_at<uint64_t>(draws.seed_address);
  const auto* const values = pointer_at<const float>(work.values);
  std::array<uint32_t, 4> group{};
  for (int64_t pair = begin; pair < end; ++pair) {
    const int64_t position = work.position + 2 * pair;
    if (pair == begin || position % kDrawsPerGroup == 0)
      group = std::bit_cast<decltype(group)>(
          draws_of_group(position / kDrawsPerGroup, draws.entry, seed));
    const uint32_t two = group[position % kDrawsPerGroup / 2];
    *pointer_at<uint8_t>(work.codes + pair) =
        pair_of(kFourBitRounding.stochastic(values[2 * pair], two & 0xFFFF),
                kFourBitRounding.stochastic(values[2 * pair + 1], two >> 16));
  }
}

}  // namespace

void run(const FourBitRun& work, ParallelFor parallel_for) {
  parallel_for(work.count / 2, kPairsPerThread, [&](int64_t begin, int64_t end) {
    auto* const __restrict codes = pointer_at<uint8_t>(work.codes);
    if (!work.encodes) {
      auto* const __restrict values = pointer_at<uint16_t>(work.values);
      for (int64_t i = begin; i < end; ++i) values[i] = kPairsAsE5m2[codes[i]];
    } else if (work.draws.wanted) {
      encode_by_draws(work, begin, end);
    } else {
      const auto* const __restrict values = pointer_at<const float>(work.values);
      for (int64_t i = begin; i < end; ++i) codes[i] = pair_of(values[2 * i], values[2 * i + 1]);
    }
  });
}

void run(const ScaleChoosing& work, ParallelFor parallel_for) {
  const Factor& factor = work.global_scale;
  const float global = factor.address == 0 ? factor.value : *pointer_at<float>(factor.address);
  auto* const divisors = pointer_at<float>(work.largest);
  parallel_for(work.count, kPairsPerThread, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto [scale, divisor] = work.choice(bits_of(divisors[i]), global);
      pointer_at<float>(work.scales)[i] = scale;
      divisors[i] = divisor;
    }
  });
}

}  // namespace blit::cpu
