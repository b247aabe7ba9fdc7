#include "csrc/cpu/packing.h"

#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "csrc/core/bits.h"

namespace blit::cpu {
namespace {

using namespace packing;

constexpr int kExponents = 256;
using Values = std::span<const uint16_t>;

uint8_t exponent_of(uint16_t value) { return static_cast<uint8_t>(value >> 7); }
int place_of(int row, int column) { return (row * kColumns + column) * kLanes; }

Values slab_of(Address values, int64_t count, int64_t slab) {
  return {pointer_at<const uint16_t>(values) + slab * kSlabCount,
          static_cast<size_t>(std::min(count - slab * kSlabCount, kSlabCount))};
}

// Sets the commonest exponents, and returns the slab's bytes.
int64_t survey(Values values, std::span<uint8_t> commonest) {
  constexpr size_t kTallies = 4;  // Neighbours would otherwise wait for each other's counts.
  int tallies[kTallies][kExponents] = {};
  size_t at = 0;
  for (; at + kTallies <= values.size(); at += kTallies) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kTallies; ++i) ++tallies[i][exponent_of(values[at + i])];
  }
  for (; at < values.size(); ++at) ++tallies[0][exponent_of(values[at])];
  for (size_t i = 1; i < kTallies; ++i) {
    for (int exponent = 0; exponent < kExponents; ++exponent)
      tallies[0][exponent] += tallies[i][exponent];
  }
  int64_t escapes = std::ssize(values);
  for (uint8_t& exponent : commonest) {
    int* const most = std::ranges::max_element(tallies[0]);
    exponent = static_cast<uint8_t>(most - tallies[0]);
    escapes -= std::exchange(*most, -1);
  }
  const auto count = static_cast<int>(values.size());
  return std::min(round_up<int64_t>(escapes_at(count) + escapes, kAlignment), plain_bytes(count));
}

// By comparisons, which the compiler makes into vectors. It could not do that for a table.
uint8_t code_of(uint8_t exponent, const Packer::Exponents& commonest) {
  uint8_t code = kEscape;
#pragma GCC unroll 7
  for (uint8_t i = 0; i < kEscape; ++i) code ^= exponent == commonest[i] ? kEscape ^ i : 0;
  return code;
}

// Escapes stop at `end`, which they could pass if another thread wrote the values meanwhile.
uint8_t* pack_group(const uint16_t* __restrict values, Packer::Exponents commonest,
                    uint8_t* __restrict group, uint8_t* escapes, const uint8_t* end) {
  uint8_t exponents[kGroupCount];
  for (int i = 0; i < kGroupCount; ++i) {
    group[i] = static_cast<uint8_t>(values[i] << 1 | values[i] >> 15);
    exponents[i] = exponent_of(values[i]);
  }
  uint8_t digits[kGroupCount / 2];
  for (int64_t i = 0; i < kGroupCount / 2; ++i) {
    digits[i] = static_cast<uint8_t>(code_of(exponents[2 * i], commonest) |
                                     code_of(exponents[2 * i + 1], commonest) << 4);
  }
  uint32_t codes[kRows][kColumns];
  std::memcpy(codes, digits, sizeof(codes));
  uint32_t words[kCodeWords][kColumns];
  uint32_t escaping[kColumns] = {};
  for (int column = 0; column < kColumns; ++column) {
    for (int row = 0; row < kRows; ++row) escaping[column] |= escapes_in(codes[row][column]) << row;
    for (int i = 0; i < kCodeWords; ++i)
      words[i][column] = codes[i][column] | (codes[kCodeWords][column] >> i & kLowBitOfDigits) << 3;
  }
  std::memcpy(group + kGroupCount, words, sizeof(words));
  // Two columns at a time, since the end of each inner loop is a branch that nothing predicts.
  for (int column = 0; column < kColumns; column += 2) {
    for (uint64_t left = escaping[column] | uint64_t{escaping[column + 1]} << 32;
         left != 0 && escapes != end; left &= left - 1) {
      const int bit = std::countr_zero(left);
      *escapes++ = exponents[place_of(bit % 4, column) + bit / 4];
    }
  }
  return escapes;
}

void pack_slab(Values values, const Packer::Exponents& commonest, std::span<uint8_t> slab) {
  const auto count = static_cast<int>(values.size());
  uint8_t* const end = slab.data() + slab.size();
  if (std::ssize(slab) == plain_bytes(count)) {
    std::memcpy(slab.data(), values.data(), values.size_bytes());
    return std::fill(slab.data() + values.size_bytes(), end, 0);
  }
  std::fill_n(slab.data(), kGroupsAt, 0);
  std::ranges::copy(commonest, slab.data());

  uint8_t* const first_escape = slab.data() + escapes_at(count);
  uint8_t* escapes = first_escape;
  uint16_t padded[kGroupCount];
  for (int64_t group = 0; group * kGroupCount < count; ++group) {
    const Values rest = values.subspan(group * kGroupCount);
    const bool is_short = rest.size() < kGroupCount;
    if (is_short)
      std::fill(std::ranges::copy(rest, padded).out, std::end(padded), commonest[0] << 7);
    const auto start = static_cast<uint16_t>(escapes - first_escape);
    std::memcpy(&slab[kStartsAt + 2 * group], &start, 2);
    escapes = pack_group(is_short ? padded : rest.data(), commonest,
                         &slab[kGroupsAt + group * kGroupBytes], escapes, end);
  }
  std::fill(escapes, end, 0);
}

const uint8_t* unpack_group(const uint8_t* __restrict group, const uint16_t* pair_of,
                            const uint8_t* escapes, const uint8_t* end,
                            uint16_t* __restrict values) {
  uint8_t exponents[kGroupCount];
  for (int column = 0; column < kColumns; ++column) {
    uint32_t words[kCodeWords];
    for (int64_t i = 0; i < kCodeWords; ++i)
      std::memcpy(&words[i], group + kGroupCount + 4 * (i * kColumns + column), 4);
    uint32_t codes[kRows];
    spread_codes(words, codes);
    uint32_t escaping = 0;
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int lane = 0; lane < kLanes; lane += 2)
        std::memcpy(&exponents[place_of(row, column) + lane],
                    &pair_of[codes[row] >> 4 * lane & 0xFF], 2);
      escaping |= escapes_in(codes[row]) << row;
    }
    for (; escaping != 0 && escapes != end; escaping &= escaping - 1) {
      const int bit = std::countr_zero(escaping);
      exponents[place_of(bit % 4, column) + bit / 4] = *escapes++;
    }
  }
  for (int i = 0; i < kGroupCount; ++i) values[i] = joined(group[i], exponents[i]);
  return escapes;
}

void unpack_slab(const SlabRun& run, int index) {
  const auto* slab = pointer_at<const uint8_t>(run.slabs + run.starts[index]);
  auto* const values = pointer_at<uint16_t>(run.dst) + index * kSlabCount;
  const int count = run.count_of(index);
  if (run.is_plain(index)) {
    std::memcpy(values, slab, size_t{2} * count);
    return;
  }
  uint16_t pair_of[kExponents];  // The exponents for a byte of codes.
  for (int codes = 0; codes < kExponents; ++codes)
    pair_of[codes] = static_cast<uint16_t>(slab[codes % 16] | slab[codes / 16] << 8);
  const uint8_t* escapes = slab + escapes_at(count);
  const auto* end = pointer_at<const uint8_t>(run.slabs + run.starts[index + 1]);
  const uint8_t* group = slab + kGroupsAt;
  uint16_t last[kGroupCount];
  for (int done = 0; done < count; done += kGroupCount, group += kGroupBytes) {
    const bool is_short = count - done < kGroupCount;
    escapes = unpack_group(group, pair_of, escapes, end, is_short ? last : values + done);
    if (is_short) std::copy_n(last, count - done, values + done);
  }
}

}  // namespace

Packer::Packer(Address values, int64_t count, ParallelFor parallel_for)
    : values_(values), count_(count), exponents_(slabs_of(count)), starts_(slabs_of(count) + 1) {
  starts_[0] = index_bytes(count);
  parallel_for(slabs_of(count), 1, [&](int64_t slab, int64_t end) {
    for (; slab < end; ++slab)
      starts_[slab + 1] = survey(slab_of(values, count, slab), exponents_[slab]);
  });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

void Packer::write(Address packed, ParallelFor parallel_for) const {
  auto* const index = pointer_at<int64_t>(packed);
  index[starts_[0] / 8 - 1] = 0;
  index[0] = count_;
  std::ranges::copy(starts_, index + 1);
  parallel_for(slabs_of(count_), 1, [&](int64_t slab, int64_t end) {
    for (; slab < end; ++slab) {
      pack_slab(slab_of(values_, count_, slab), exponents_[slab],
                {pointer_at<uint8_t>(packed + starts_[slab]),
                 pointer_at<uint8_t>(packed + starts_[slab + 1])});
    }
  });
}

void run(const SlabRun& slabs, ParallelFor parallel_for) {
  parallel_for(slabs_of(slabs.count), 1, [&](int64_t slab, int64_t end) {
    for (; slab < end; ++slab) unpack_slab(slabs, static_cast<int>(slab));
  });
}

}  // namespace blit::cpu
