// Strided copies of any size and width in one launch: the parts of a cat or a roll, or a flip.
// Parts often lie side by side in the destination's rows. One after the other, each would take DRAM
// through all of it in scraps. So the grid goes in rounds, in which each part has its share of the
// blocks, and what neighbours write meets in L2:
//
//   destination   a a b | a a b | a a b
//   blocks        0 1 2 | 3 4 5 | 6 7 8      three rounds
#pragma once

#include "csrc/cuda/lists/block_table.cuh"
#include "csrc/cuda/lists/interleave.cuh"
#include "csrc/cuda/rows.cuh"

namespace blit::cuda {

// Each thread keeps about 32 bytes in flight, or eight elements.
constexpr int seats_per_thread(int width, int lanes) {
  return std::min(2 * kVectorBytes / (width * lanes), 8);
}

struct PartGeometry {
  RowGeometry<BasicIndexMap<Part::kMaxAxes>> rows;
  Address src_end;
  uint32_t round_blocks;
  uint8_t width;
  uint8_t lanes;

  PartGeometry() = default;
  PartGeometry(const Part& part, const Tuning& tuning)
      : src_end(part.src_end()),
        round_blocks(0),
        width(part.width),
        lanes(part.by_rows ? kVectorBytes / part.width : 1) {
    Plan plan = part.plan();
    if (lanes == 1) plan.axes.insert(0, {1, part.width, 0});  // Each element is a row.
    rows = {plan, lanes, tuning};
  }

  int64_t blocks(int64_t threads) const {
    return ceil_div<int64_t>(rows.seat_count, threads * seats_per_thread(width, lanes));
  }
};

template <int Width, int Lanes>
BLIT_DEVICE Vector<Width, Lanes> reversed(const Vector<Width, Lanes>& vector) {
  constexpr int kWords = Vector<Width, Lanes>::kWords;
  constexpr int kElementWords = (Width + 3) / 4;
  Vector<Width, Lanes> result;
  BLIT_UNROLL
  for (int i = 0; i < kWords; ++i) {
    const uint32_t word =
        vector.words[kWords - (i / kElementWords + 1) * kElementWords + i % kElementWords];
    result.words[i] = Width >= 4 ? word : __byte_perm(word, 0, Width == 1 ? 0x0123 : 0x1032);
  }
  return result;
}

template <int Width>
BLIT_DEVICE void move_elements(const PartGeometry& part, uint32_t block) {
  constexpr int kCount = seats_per_thread(Width, 1);
  uint32_t indices[kCount];
  BLIT_UNROLL
  for (int k = 0; k < kCount; ++k) indices[k] = (block * kCount + k) * blockDim.x + threadIdx.x;
  if (indices[0] >= part.rows.seat_count) return await_earlier_kernels();
  // As addresses, so many would take the registers that the rows need for their occupancy.
  uint32_t dsts[kCount];
  uint32_t srcs[kCount];
  part.rows.rows.find_offsets(indices, dsts, srcs);
  const Place origin = part.rows.rows.origin();
  await_earlier_kernels();

  Vector<Width, 1> elements[kCount];
  BLIT_UNROLL
  for (int k = 0; k < kCount; ++k)
    elements[k] = Vector<Width, 1>::load(origin.src + static_cast<int32_t>(srcs[k]));
  BLIT_UNROLL
  for (int k = 0; k < kCount; ++k) {
    if (indices[0] + k * blockDim.x < part.rows.seat_count) elements[k].store(origin.dst + dsts[k]);
  }
}

template <int Width, int Lanes>
BLIT_DEVICE void move_rows(const PartGeometry& part, uint32_t block) {
  constexpr int kCount = seats_per_thread(Width, Lanes);
  Place places[kCount];
  Window windows[kCount];
  part.rows.locate<Width, Lanes>(block, places, windows);
  await_earlier_kernels();

  // A row that runs backwards is loaded forwards, from its last lane, and turned in registers.
  const bool backwards = part.rows.src_stride == -Width;
  Fetch<Width, Lanes> fetches[kCount];
  BLIT_UNROLL
  for (int k = 0; k < kCount; ++k) {
    const auto [first, run] = windows[k];
    if (backwards || part.rows.src_stride == Width) {
      fetches[k].start_loosely(places[k].src - (backwards ? (Lanes - 1) * Width : 0),
                               {backwards ? run - first - Lanes : first, run}, part.src_end);
    } else if (first < run) {
      fetches[k].gather(places[k].src, windows[k], part.rows.src_stride);
    }
  }
  BLIT_UNROLL
  for (int k = 0; k < kCount; ++k) {
    const Vector<Width, Lanes> vector = fetches[k].finish();
    store_window(places[k].dst, windows[k], backwards ? reversed(vector) : vector);
  }
}

template <int Width>
BLIT_DEVICE void move_part(const PartGeometry& part, uint32_t block) {
  part.lanes == 1 ? move_elements<Width>(part, block)
                  : move_rows<Width, kVectorBytes / Width>(part, block);
}

// The table is that of one round.
template <int Capacity>
__global__ void parts_kernel(const __grid_constant__ BlockTable<PartGeometry, Capacity> table,
                             Divisor<uint32_t> round_blocks) {
  uint32_t round = blockIdx.x;
  uint32_t block = round_blocks.split(round);
  const PartGeometry& part = table.entries[table.find(block)];
  block += round * part.round_blocks;
  switch (part.width) {
    case 1: return move_part<1>(part, block);
    case 2: return move_part<2>(part, block);
    case 4: return move_part<4>(part, block);
    case 8: return move_part<8>(part, block);
    default: return move_elements<kVectorBytes>(part, block);
  }
}

template <int Capacity>
void launch_part_table(std::span<const Part> parts, const Launcher& launcher) {
  const Tuning& tuning = launcher.tuning;
  PartGeometry geometries[Capacity];
  int64_t blocks = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    geometries[i] = {parts[i], tuning};
    blocks += geometries[i].blocks(tuning.row_threads);
  }
  // A part's share is rounded up, so a round needs many blocks for each. And the idle blocks of a
  // small part must not count past 32 bits.
  constexpr int64_t kMaxRounds = 1 << 16;
  const int64_t least = tuning.part_round_blocks * ceil_div<int64_t>(std::ssize(parts), 4);
  const int64_t rounds = std::clamp<int64_t>(blocks / least, 1, kMaxRounds);
  BlockTable<PartGeometry, Capacity> table;
  for (PartGeometry& part : std::span(geometries, parts.size())) {
    part.round_blocks = ceil_div(part.blocks(tuning.row_threads), rounds);
    table.add(part, part.round_blocks);
  }
  launch<Start::Early>(parts_kernel<Capacity>, rounds * table.blocks, tuning.row_threads, 0,
                       launcher, table, Divisor<uint32_t>(table.blocks));
}

inline void launch_parts(std::span<const Part> parts, const Launcher& launcher) {
  if (InterleavedGeometry::suits(parts)) return launch_interleaved(parts, launcher);
  constexpr size_t kFewParts = 8;  // The driver copies the whole table, used or not.
  while (parts.size() > kFewParts) {
    const size_t now = std::min<size_t>(parts.size(), kPartsPerLaunch);
    launch_part_table<kPartsPerLaunch>(parts.first(now), launcher);
    parts = parts.subspan(now);
  }
  if (!parts.empty()) launch_part_table<kFewParts>(parts, launcher);
}

}  // namespace blit::cuda
