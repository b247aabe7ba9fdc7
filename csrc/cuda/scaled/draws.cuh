// Stochastic rounding of a vector.
#pragma once

#include "csrc/core/philox.h"
#include "csrc/cuda/scaled/factors.cuh"

namespace blit::cuda {

using VectorDraws = Vector<2, kDrawsPerGroup>;

BLIT_DEVICE Draws with_seed_read(Draws draws) {
  if (draws.seed_address != 0) draws.seed = Vector<8, 1>::load(draws.seed_address)[0];
  return draws;
}

BLIT_DEVICE VectorDraws group_at(const Draws& draws, uint64_t position) {
  const auto [a, b, c, d] = draws_of_group(position / kDrawsPerGroup, draws.entry, draws.seed);
  return {{a, b, c, d}};
}

// `where.position_of(offset)` gives a position, and how many are consecutive from there. As a rule
// one turn of the loop draws for the whole vector. It takes two if the lanes straddle a group, and
// one for each lane if their positions are not consecutive.
template <int Lanes, class Where>
BLIT_DEVICE VectorDraws draws_for(const Draws& draws, uint32_t vector, const Where& where) {
  VectorDraws result;
  BLIT_NO_UNROLL
  for (int lane = lanes_before_the_first<Lanes>(vector); lane < Lanes;) {
    const Indexer::Found<uint64_t> position = where.position_of(vector + lane);
    // Read outside the loop, the seed's twenty round keys would each keep a register.
    const VectorDraws group = group_at(with_seed_read(draws), position.sum);
    const auto skipped = static_cast<int>(position.sum % kDrawsPerGroup);
    if ((skipped | lane) == 0) {
      result = group;
    } else {
      const auto turned = VectorDraws::across(group, group, 2 * ((skipped - lane) & 7));
      BLIT_UNROLL
      for (int i = 0; 2 * i < Lanes; ++i) {
        const uint32_t fresh = lane <= 2 * i ? ~0U : lane == 2 * i + 1 ? ~0U << 16 : 0;
        result.words[i] = (turned.words[i] & fresh) | (result.words[i] & ~fresh);
      }
    }
    lane += static_cast<int>(min(position.run, static_cast<uint32_t>(kDrawsPerGroup - skipped)));
  }
  return result;
}

// Rounding::stochastic() in a third of the instructions, by arithmetic that rounds toward zero. The
// dtype's values must stay far below float32's largest.
BLIT_DEVICE float stochastic_in_floats(float value, uint32_t draw, const Rounding& rounding) {
#ifdef __CUDA_ARCH__
  constexpr int kMantissa = Rounding::kFloatMantissa;
  const uint32_t exponent = max(bits_of(value) & kInfinityBits,
                                static_cast<uint32_t>(rounding.least_exponent) << kMantissa);
  // Its last place is the dtype's step at this value.
  const auto anchor = reinterpret<float>(exponent + ((kMantissa - rounding.mantissa) << kMantissa));
  const float noise = reinterpret<float>(bits_of(0x1p-23F) + (draw << 7 | 0x40)) - 0x1p-23F;
  const float rounded = __fadd_rz(__fmaf_rz(noise, anchor, fabsf(value)), anchor) - anchor;
  return fabsf(value) <= fmaxf(rounding.top, -rounding.lowest) ? copysignf(rounded, value) : value;
#else
  return rounding.stochastic(value, draw);
#endif
}

template <int Width, int Lanes>
BLIT_DEVICE void round_by_draws(float (&values)[Lanes], const VectorDraws& draws, DType to,
                                const Rounding& rounding) {
  if (Width == 2 && to == DType::BFloat16) {
    // It has float32's exponents, so as a constant it leaves little of the rule.
    constexpr Rounding kBFloat16 = Rounding::of(DType::BFloat16);
    BLIT_UNROLL
    for (int i = 0; i < Lanes; ++i) values[i] = kBFloat16.stochastic(values[i], draws[i]);
  } else {
    BLIT_UNROLL
    for (int i = 0; i < Lanes; ++i) values[i] = stochastic_in_floats(values[i], draws[i], rounding);
  }
}

}  // namespace blit::cuda
