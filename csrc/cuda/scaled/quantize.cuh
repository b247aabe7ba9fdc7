// quantize_ in one pass. A thread block loads one or more of the tensor's blocks into registers, a
// few vectors a thread, finds each one's largest magnitude, and then divides and stores.
//
// A block has a seat for each pair of vectors, or for each one if its rows are not whole pairs.
// Seats are padded to a power of two or to whole warps, so that a few shuffles pool a small block,
// and a large one takes a word of shared memory for each warp.
//
// A column-major twin is gathered from the codes, which pass through shared memory for that.
#pragma once

#include "csrc/core/divisor.h"
#include "csrc/cuda/floats.cuh"
#include "csrc/cuda/scaled/quantization.h"

namespace blit::cuda {

constexpr int kVectorsPerThread = 4;
constexpr int kMaxQuantizeThreads = BlockQuantization::kMaxVectors / kVectorsPerThread;
constexpr int kTwinRows = BlockQuantization::kTwinRows;
constexpr int kMaximaBytes = BlockQuantization::kMaxVectors / kWarp * sizeof(uint32_t);

struct QuantizeGeometry {
  struct Addresses {
    Address src;
    Address dst;
    Address scale;
    Address twin;
  };
  struct Block : Addresses {
    uint32_t columns;  // Fewer at a ragged edge, and none past the last block.
    uint32_t rows;
  };
  struct Axis {
    Addresses step;
    Divisor<uint32_t> blocks;
  };

  Addresses origin;
  Addresses row;  // What a row adds, but for the twin, where it is a column.
  uint32_t sizes[2];
  uint32_t extents[2];
  Divisor<uint32_t> seats;
  Divisor<uint32_t> seats_per_row;
  Divisor<uint32_t> twin_vectors_per_column;
  uint32_t blocks = 1;
  uint32_t blocks_at_once;
  int threads;
  int rank;
  Axis axes[BlockQuantization::kMaxAxes];

  QuantizeGeometry(const BlockQuantization& work, int seat_vectors, int64_t least_threads)
      : origin{work.src, work.dst, work.scales, work.twin},
        row{work.axes[1].src_stride, work.axes[1].dst_stride, 0, work.axes[0].twin_stride},
        rank(work.axes.size()) {
    for (int i = 0; i < rank; ++i) {
      const auto [size, extent, src, dst, scale, twin] = work.axes[i];
      axes[i] = {{src * extent, dst * extent, scale, twin * extent},
                 Divisor<uint32_t>(ceil_div(size, extent))};
      blocks *= axes[i].blocks.value();
      if (i >= 2) continue;
      sizes[i] = size;
      extents[i] = extent;
    }
    if (rank == 2 && sizes[1] == 1) rank = 1;
    const int lanes = seat_vectors * kVectorBytes / width_of(work.from);
    const int per_thread = kVectorsPerThread / seat_vectors;
    const uint32_t used = extents[0] / lanes * extents[1];
    seats = Divisor<uint32_t>(used < kWarp ? std::bit_ceil(used) : round_up<uint32_t>(used, kWarp));
    seats_per_row = Divisor<uint32_t>(extents[0] / lanes);
    twin_vectors_per_column = Divisor<uint32_t>(ceil_div<uint32_t>(extents[1], kTwinRows));
    const auto needed = round_up<int64_t>(ceil_div<int64_t>(seats.value(), per_thread), kWarp);
    threads = static_cast<int>(work.twin != 0 ? needed : std::max(needed, least_threads));
    blocks_at_once = work.twin != 0 ? 1 : threads * per_thread / seats.value();
  }

  BLIT_DEVICE Block locate(uint32_t index) const {
    Block block{origin, 0, 1};
    const bool exists = index < blocks;
    const auto advance = [&](const Axis& axis) {
      const uint32_t step = axis.blocks.split(index);
      block.src += step * axis.step.src;
      block.dst += step * axis.step.dst;
      block.scale += step * axis.step.scale;
      block.twin += step * axis.step.twin;
      return step;
    };
    const uint32_t columns = min(extents[0], sizes[0] - advance(axes[0]) * extents[0]);
    block.columns = exists ? columns : 0;
    if (rank == 1) return block;
    block.rows = min(extents[1], sizes[1] - advance(axes[1]) * extents[1]);
    BLIT_NO_UNROLL
    for (int i = 2; i < rank; ++i) advance(axes[i]);
    return block;
  }

  // Each band of rows starts four banks further on, since the threads of a column each read one.
  BLIT_INLINE uint32_t code_offset(uint32_t at_row, uint32_t column) const {
    return kMaximaBytes + at_row * extents[0] + at_row / kTwinRows * kVectorBytes + column;
  }
};

// The bits of a float's magnitude order as the numbers do, at any width.
template <int Width, int Lanes>
BLIT_DEVICE uint32_t largest_of(const Vector<Width, Lanes>& vector) {
  uint32_t largest = 0;
  BLIT_UNROLL
  for (const uint32_t word : vector.words)
    largest =
        Width == 2 ? __vmaxu2(largest, word & 0x7FFF7FFF) : max(largest, word & kMagnitudeBits);
  return Width == 2 ? max(largest & 0xFFFF, largest >> 16) : largest;
}

BLIT_DEVICE uint32_t largest_in_group(uint32_t value, uint32_t group) {
  BLIT_UNROLL
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    if (distance < group) value = max(value, exchange_in_warp(value, distance));
  }
  return value;
}

// Leaves each seat with the largest of its block.
template <int Count>
BLIT_DEVICE void pool_blocks(const QuantizeGeometry& geometry, uint32_t (&largest)[Count]) {
  const uint32_t seats = geometry.seats.value();
  BLIT_UNROLL
  for (uint32_t& value : largest) value = largest_in_group(value, seats);
  if (seats <= kWarp) return;
  auto* const maxima = shared_at<uint32_t>(shared_memory());
  const uint32_t lane = threadIdx.x % kWarp;
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    if (lane == 0) maxima[(k * blockDim.x + threadIdx.x) / kWarp] = largest[k];
  }
  __syncthreads();
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    if (k > 0 && geometry.blocks_at_once == 1) {
      largest[k] = largest[0];
      continue;
    }
    uint32_t block = k * blockDim.x + threadIdx.x;
    geometry.seats.split(block);
    const uint32_t end = min(block + 1, geometry.blocks_at_once) * seats / kWarp;
    BLIT_NO_UNROLL
    for (uint32_t i = block * seats / kWarp + lane; i < end; i += kWarp)
      largest[k] = max(largest[k], maxima[i]);
    largest[k] = largest_in_group(largest[k], kWarp);
  }
}

// A thread turns four columns of a band of rows.
BLIT_DEVICE void store_twin(const QuantizeGeometry& geometry) {
  constexpr int kColumns = sizeof(uint32_t);
  const QuantizeGeometry::Block block = geometry.locate(blockIdx.x);
  const uint32_t patches = block.columns / kColumns * geometry.twin_vectors_per_column.value();
  __syncthreads();
  BLIT_NO_UNROLL
  for (uint32_t i = threadIdx.x; i < patches; i += blockDim.x) {
    uint32_t column = i;
    const uint32_t first = geometry.twin_vectors_per_column.split(column) * kTwinRows;
    column *= kColumns;
    if (first >= block.rows) continue;
    const Shared top = shared_memory() + geometry.code_offset(first, column);
    Vector<1, kTwinRows> codes[kColumns];
    BLIT_UNROLL
    for (int word = 0; word < kTwinRows / 4; ++word) {
      uint32_t rows[4];
      BLIT_UNROLL
      for (int row = 0; row < 4; ++row)
        rows[row] = load_shared<kColumns>(top + (4 * word + row) * geometry.extents[0]);
      BLIT_UNROLL
      for (int pair = 0; pair < kColumns; pair += 2) {
        const uint32_t upper = __byte_perm(rows[0], rows[1], pair == 0 ? 0x5140 : 0x7362);
        const uint32_t lower = __byte_perm(rows[2], rows[3], pair == 0 ? 0x5140 : 0x7362);
        codes[pair].words[word] = __byte_perm(upper, lower, 0x5410);
        codes[pair + 1].words[word] = __byte_perm(upper, lower, 0x7632);
      }
    }
    BLIT_UNROLL
    for (int k = 0; k < kColumns; ++k)
      codes[k].store(block.twin + (column + k) * geometry.row.twin + first);
  }
}

BLIT_DEVICE void store_scale(Address address, uint32_t scale, ScaleRule rule) {
  rule.power_of_two ? single<1>(scale >> Rounding::kFloatMantissa).store(address)
                    : single<4>(scale).store(address);
}

template <int Width, int Lanes>
BLIT_DEVICE Vector<1, Lanes> codes_of(const Vector<Width, Lanes>& in, bool are_zeros,
                                      uint32_t scale, DType from, DType to,
                                      const Rounding& rounding, const CodeCeiling& ceiling) {
  float values[Lanes];
  decode(from, in, values);
  // Zeros stay so, and their own scale is too small for the quick division.
  divide(values, are_zeros ? 1.0F : reinterpret<float>(scale), true, ceiling);
  return encode<1>(to, rounding, values);
}

template <int Width, int SeatVectors>
__global__ void __launch_bounds__(kMaxQuantizeThreads)
    quantize_kernel(const __grid_constant__ QuantizeGeometry geometry, DType from, DType to,
                    Rounding rounding, ScaleRule rule, CodeCeiling ceiling) {
  constexpr int kLanes = SeatVectors * kVectorBytes / Width;
  constexpr int kSeats = kVectorsPerThread / SeatVectors;
  Vector<Width, kLanes> in[kSeats];
  Address dsts[kSeats];    // Zero for a seat with no data,
  Address scales[kSeats];  // and for all but a block's first.
  Address srcs[kSeats];
  BLIT_UNROLL
  for (int k = 0; k < kSeats; ++k) {
    uint32_t local = k * blockDim.x + threadIdx.x;
    const uint32_t seat = geometry.seats.split(local);
    uint32_t row = seat;
    const uint32_t column = geometry.seats_per_row.split(row) * kLanes;
    const auto block = geometry.locate(blockIdx.x * geometry.blocks_at_once + local);
    const bool exists =
        local < geometry.blocks_at_once && row < block.rows && column < block.columns;
    srcs[k] = block.src + row * geometry.row.src + int64_t{column} * Width;
    dsts[k] = exists ? block.dst + row * geometry.row.dst + column : 0;
    scales[k] = seat == 0 ? block.scale : 0;
  }
  await_earlier_kernels();
  BLIT_UNROLL
  for (int k = 0; k < kSeats; ++k) {
    if (dsts[k] != 0) in[k] = Vector<Width, kLanes>::load(srcs[k]);
  }

  uint32_t largest[kSeats];
  BLIT_UNROLL
  for (int k = 0; k < kSeats; ++k) largest[k] = largest_of(in[k]);
  pool_blocks(geometry, largest);

  BLIT_UNROLL
  for (int k = 0; k < kSeats; ++k) {
    if (dsts[k] == 0) continue;
    float magnitude[1];
    decode(from, single<Width>(largest[k]), magnitude);
    const uint32_t scale = rule(magnitude_of(magnitude[0]));
    if (scales[k] != 0) store_scale(scales[k], scale, rule);
    const auto codes = codes_of(in[k], largest[k] == 0, scale, from, to, rounding, ceiling);
    codes.store(dsts[k]);
    if (geometry.origin.twin == 0) continue;
    uint32_t row = k * blockDim.x + threadIdx.x;
    const uint32_t column = geometry.seats_per_row.split(row) * kLanes;
    using Words = std::conditional_t<kLanes == kVectorBytes, uint4, Bits<kLanes>>;
    *shared_at<Words>(shared_memory() + geometry.code_offset(row, column)) =
        reinterpret<Words>(codes.words);
  }
  if (geometry.origin.twin != 0) store_twin(geometry);
}

inline void launch_quantization(const BlockQuantization& work, const Launcher& launcher) {
  const QuantizeGeometry geometry(work, work.in_pairs ? 2 : 1, launcher.tuning.row_threads);
  const auto of_halves = work.in_pairs ? quantize_kernel<2, 2> : quantize_kernel<2, 1>;
  const auto of_floats = work.in_pairs ? quantize_kernel<4, 2> : quantize_kernel<4, 1>;
  launch<Start::Early>(work.from == DType::Float ? of_floats : of_halves,
                       ceil_div(geometry.blocks, geometry.blocks_at_once), geometry.threads,
                       geometry.code_offset(work.twin != 0 ? geometry.extents[1] : 0, 0), launcher,
                       geometry, work.from, work.to, Rounding::of(work.to), work.rule,
                       work.ceiling);
}

}  // namespace blit::cuda
