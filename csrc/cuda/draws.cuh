// Stochastic rounding of a vector.
#pragma once

#include "csrc/core/philox.h"
#include "csrc/cuda/factors.cuh"

namespace blit::cuda {

using VectorDraws = Vector<2, kDrawsPerGroup>;

BLIT_DEVICE VectorDraws group_at(const Draws& draws, uint64_t position) {
  const uint64_t seed =
      draws.seed_address != 0 ? Vector<8, 1>::load(draws.seed_address)[0] : draws.seed;
  const auto [a, b, c, d] = draws_of_group(position / kDrawsPerGroup, draws.entry, seed);
  return {{a, b, c, d}};
}

// `position_of(offset)` gives a position, and how many are consecutive from there. As a rule one
// turn of the loop draws for the whole vector. It takes two if the lanes straddle a group, and one
// for each lane if their positions are not consecutive.
template <int Lanes, class PositionOf>
BLIT_DEVICE VectorDraws draws_for(const Draws& draws, uint32_t vector,
                                  const PositionOf& position_of) {
  VectorDraws result;
  BLIT_NO_UNROLL
  for (int lane = lanes_before_the_first<Lanes>(vector); lane < Lanes;) {
    const Indexer::Found<uint64_t> position = position_of(vector + lane);
    const VectorDraws group = group_at(draws, position.sum);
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

template <int Width, int Lanes>
BLIT_DEVICE void round_by_draws(float (&values)[Lanes], const VectorDraws& draws, DType to,
                                const Rounding& rounding) {
  const auto round_to = [&](const Rounding& of_dst) {
    BLIT_UNROLL
    for (int lane = 0; lane < Lanes; ++lane)
      values[lane] = of_dst.stochastic(values[lane], draws[lane]);
  };
  // It has float32's exponents, so as a constant it leaves little of the rule.
  constexpr Rounding kBFloat16 = Rounding::of(DType::BFloat16);
  Width == 2 && to == DType::BFloat16 ? round_to(kBFloat16) : round_to(rounding);
}

}  // namespace blit::cuda
