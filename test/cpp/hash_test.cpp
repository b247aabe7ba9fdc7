#include "csrc/core/hash.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

namespace blit::test {
namespace {

// To put the keys 0, spacing, 2 * spacing and so on into a table that they fill by half.
double probes_per_key(int64_t spacing) {
  constexpr int kBucketsLog2 = 12;
  constexpr int64_t kKeys = 1 << (kBucketsLog2 - 1);
  std::vector<char> taken(2 * kKeys);
  int64_t probes = 0;
  for (int64_t i = 0; i < kKeys; ++i) {
    uint64_t bucket = first_bucket(i * spacing, kBucketsLog2);
    for (++probes; taken[bucket] != 0; ++probes) bucket = (bucket + 1) % taken.size();
    taken[bucket] = 1;
  }
  return static_cast<double>(probes) / kKeys;
}

TEST(Hash, NoEvenSpacingOfKeysIsSlow) {
  std::vector<int64_t> spacings;
  for (int64_t spacing = 1; spacing <= 1000; ++spacing) spacings.push_back(spacing);
  for (int64_t power = 1024; power < int64_t{1} << 50; power *= 2)
    spacings.insert(spacings.end(), {power - 1, power, power + 1});
  // Fibonacci numbers, 46368 among them, are the worst for a multiplication by the golden ratio.
  for (int64_t a = 1, b = 2; b < int64_t{1} << 50; a = std::exchange(b, a + b))
    spacings.push_back(b);
  for (const int64_t spacing : spacings)
    EXPECT_LT(probes_per_key(spacing), 2.0) << spacing;  // Random keys take 1.5.
}

}  // namespace
}  // namespace blit::test
