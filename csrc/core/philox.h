// Philox4x32-10, of Salmon, Moraes, Dror and Shaw: "Parallel random numbers: as easy as 1, 2, 3"
// (2011). The seed is its key. Its counter is the list entry and a group of eight positions, each
// of which gets 16 bits.
#pragma once

#include "csrc/core/divisor.h"

namespace blit {

constexpr int kDrawsPerGroup = 8;

constexpr int kPhiloxRounds = 10;
constexpr uint32_t kPhiloxFactorA = 0xD2511F53U;
constexpr uint32_t kPhiloxFactorC = 0xCD9E8D57U;
constexpr uint32_t kPhiloxLowKeyStep = 0x9E3779B9U;
constexpr uint32_t kPhiloxHighKeyStep = 0xBB67AE85U;

struct PhiloxWords {
  uint32_t a;
  uint32_t b;
  uint32_t c;
  uint32_t d;
};

BLIT_INLINE PhiloxWords philox(PhiloxWords x, uint64_t key) {
  auto low_key = static_cast<uint32_t>(key);
  auto high_key = static_cast<uint32_t>(key >> 32);
  BLIT_UNROLL
  for (int round = 0; round < kPhiloxRounds; ++round) {
    x = {high_product(x.c, kPhiloxFactorC) ^ x.b ^ low_key, x.c * kPhiloxFactorC,
         high_product(x.a, kPhiloxFactorA) ^ x.d ^ high_key, x.a * kPhiloxFactorA};
    low_key += kPhiloxLowKeyStep;
    high_key += kPhiloxHighKeyStep;
  }
  return x;
}

BLIT_INLINE PhiloxWords draws_of_group(uint64_t group, uint32_t entry, uint64_t seed) {
  return philox({static_cast<uint32_t>(group), static_cast<uint32_t>(group >> 32), entry, 0}, seed);
}

}  // namespace blit
