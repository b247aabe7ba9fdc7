// Unpacks slabs (csrc/core/packing.h). A warp takes a group, and each thread a column. It writes
// its vectors as if nothing escaped, and then mends the few values that do, while L2 still has
// them.
#pragma once

#include "csrc/core/packing.h"
#include "csrc/cuda/vector.cuh"

namespace blit::cuda {

constexpr int kUnpackingWarps = 4;

using UnpackedVector = Vector<2, packing::kLanes>;

// A value turned left by one bit is its exponent over its low byte.
BLIT_DEVICE UnpackedVector unpacked(const Vector<1, 8>& lows, uint32_t codes,
                                    const Vector<1, 8>& commonest) {
  UnpackedVector vector;
  BLIT_UNROLL
  for (int i = 0; i < UnpackedVector::kWords; ++i) {
    const uint32_t exponents =
        __byte_perm(commonest.words[0], commonest.words[1], codes >> i / 2 * 16);
    const uint32_t turned = __byte_perm(lows.words[i / 2], exponents, i % 2 == 0 ? 0x5140 : 0x7362);
    vector.words[i] = (turned >> 1 & 0x7FFF7FFF) | (turned << 15 & 0x80008000);
  }
  return vector;
}

// Of the warp's earlier threads.
BLIT_DEVICE uint32_t sum_before(uint32_t own) {
  uint32_t before = 0;
  BLIT_UNROLL
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    const uint32_t other = exchange_in_warp(own, distance);
    if ((threadIdx.x & distance) != 0) before += other;
    own += other;
  }
  return before;
}

template <int Warps>
__global__ void unpack_kernel(const __grid_constant__ packing::SlabRun run) {
  using namespace packing;
  constexpr int kBlocksPerSlab = kSlabGroups / Warps;
  const auto index = static_cast<int>(blockIdx.x / kBlocksPerSlab);
  const auto group = static_cast<int>(blockIdx.x % kBlocksPerSlab * Warps + threadIdx.x / kColumns);
  const auto column = static_cast<int>(threadIdx.x % kColumns);
  const int count = run.count_of(index);
  const Address slab = run.slabs + run.starts[index];
  const Address dst = run.dst + 2 * (index * kSlabCount + group * kGroupCount);
  const int left = count - group * kGroupCount;
  const auto place = [&](int row) { return (row * kColumns + column) * kLanes; };
  const auto store = [&](int row, const UnpackedVector& vector) {
    store_window(dst + 2 * place(row), {place(row), max(left, 0)}, vector);
  };

  if (run.is_plain(index)) {
    UnpackedVector vectors[kRows];
    BLIT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (place(row) < left)
        vectors[row] = UnpackedVector::load(slab + 2 * (group * kGroupCount + place(row)));
    }
    BLIT_UNROLL
    for (int row = 0; row < kRows; ++row) store(row, vectors[row]);
    return;
  }

  // A warp with no group reads the first, since all must take part in the sum.
  const int read = left > 0 ? group : 0;
  const Address lows = slab + kGroupsAt + read * kGroupBytes;
  const auto commonest = Vector<1, 8>::load(slab);
  const uint32_t start = Vector<2, 1>::load(slab + kStartsAt + 2 * read)[0];
  uint32_t words[kCodeWords];
  Vector<1, kLanes> low_vectors[kRows];
  BLIT_UNROLL
  for (int i = 0; i < kCodeWords; ++i)
    words[i] = Vector<4, 1>::load(lows + kGroupCount + 4 * (i * kColumns + column))[0];
  BLIT_UNROLL
  for (int row = 0; row < kRows; ++row)
    low_vectors[row] = Vector<1, kLanes>::load(lows + place(row));

  uint32_t codes[kRows];
  spread_codes(words, codes);
  uint32_t escaping = 0;
  BLIT_UNROLL
  for (int row = 0; row < kRows; ++row) {
    store(row, unpacked(low_vectors[row], codes[row], commonest));
    escaping |= escapes_in(codes[row]) << row;
  }
  Address escape = slab + escapes_at(count) + start + sum_before(__popc(escaping));
  const Address end = run.slabs + run.starts[index + 1];
  BLIT_NO_UNROLL
  for (; escaping != 0 && escape < end; escaping &= escaping - 1, ++escape) {
    const int bit = __ffs(static_cast<int>(escaping)) - 1;
    const int at = place(bit % 4) + bit / 4;
    if (at >= left) continue;
    single<2>(joined(Vector<1, 1>::load(lows + at)[0], Vector<1, 1>::load(escape)[0]))
        .store(dst + 2 * at);
  }
}

inline void launch_unpacking(const packing::SlabRun& run, const Launcher& launcher) {
  launch(unpack_kernel<kUnpackingWarps>,
         ceil_div(run.count, kUnpackingWarps * packing::kGroupCount), kUnpackingWarps * kWarp, 0,
         launcher, run);
}

}  // namespace blit::cuda
