// quantize_ in one pass, for blocks that are each a piece of one column. A thread block holds a
// band of rows in its registers. Each thread has a vector of columns in a few of those rows, and
// learns the columns' largest magnitudes from the threads above and below it.
#pragma once

#include "csrc/cuda/scaled/quantize.cuh"

namespace blit::cuda {

constexpr int kRowsPerThread = 8;
constexpr int kAcrossThreads = BlockQuantization::kMaxColumnExtent / kRowsPerThread * 8;

template <int Width, int Lanes>
BLIT_DEVICE void raise_to(Vector<Width, Lanes>& largest, const Vector<Width, Lanes>& vector) {
  BLIT_UNROLL
  for (int i = 0; i < vector.kWords; ++i) {
    uint32_t& word = largest.words[i];
    word = Width == 2 ? __vmaxu2(word, vector.words[i] & 0x7FFF7FFF)
                      : max(word, vector.words[i] & kMagnitudeBits);
  }
}

// To the geometry, a thread block's columns are one block.
template <int Width>
__global__ void __launch_bounds__(kAcrossThreads)
    quantize_across_kernel(const __grid_constant__ QuantizeGeometry geometry, int64_t scale_stride,
                           DType from, DType to, Rounding rounding, ScaleRule rule,
                           CodeCeiling ceiling) {
  constexpr int kLanes = kVectorBytes / Width;
  using Row = Vector<Width, kLanes>;
  const QuantizeGeometry::Block block = geometry.locate(blockIdx.x);
  uint32_t band = threadIdx.x;
  const uint32_t seat = geometry.seats_per_row.split(band);
  const uint32_t column = seat * kLanes;
  const uint32_t top = band * kRowsPerThread;
  const auto has_row = [&](int k) { return column < block.columns && top + k < block.rows; };
  await_earlier_kernels();
  Row rows[kRowsPerThread];
  BLIT_UNROLL
  for (int k = 0; k < kRowsPerThread; ++k) {
    if (has_row(k))
      rows[k] = Row::load(block.src + (top + k) * geometry.row.src + seat * kVectorBytes);
  }

  Row largest;
  BLIT_UNROLL
  for (const Row& row : rows) raise_to(largest, row);
  auto* const offers = shared_at<uint4>(shared_memory());
  offers[threadIdx.x] = reinterpret<uint4>(largest.words);
  __syncthreads();
  if (!has_row(0)) return;
  BLIT_NO_UNROLL
  for (uint32_t i = seat; i < blockDim.x; i += geometry.seats_per_row.value()) {
    const uint4 offer = offers[i];
    raise_to(largest, Row{{offer.x, offer.y, offer.z, offer.w}});
  }

  float magnitudes[kLanes];
  decode(from, largest, magnitudes);
  Vector<1, kLanes> codes[kRowsPerThread];
  BLIT_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint32_t scale = rule(magnitude_of(magnitudes[lane]));
    if (band == 0) store_scale(block.scale + (column + lane) * scale_stride, scale, rule);
    Vector<Width, kRowsPerThread> in;
    BLIT_UNROLL
    for (int k = 0; k < kRowsPerThread; ++k) in.put(k, rows[k][lane]);
    const auto out = codes_of(in, largest[lane] == 0, scale, from, to, rounding, ceiling);
    BLIT_UNROLL
    for (int k = 0; k < kRowsPerThread; ++k) codes[k].put(lane, out[k]);
  }
  BLIT_UNROLL
  for (int k = 0; k < kRowsPerThread; ++k) {
    if (has_row(k)) codes[k].store(block.dst + (top + k) * geometry.row.dst + column);
  }
}

inline void launch_quantization_across(BlockQuantization work, const Launcher& launcher) {
  const int64_t scale_stride = work.axes[0].scale_stride;
  const int64_t bands =
      std::bit_ceil<uint64_t>(ceil_div<int64_t>(work.axes[1].extent, kRowsPerThread));
  work.axes[0].extent = kAcrossThreads / bands * kVectorBytes / width_of(work.from);
  work.axes[0].scale_stride *= work.axes[0].extent;
  const QuantizeGeometry geometry(work, 1, kAcrossThreads);
  launch<Start::Early>(
      work.from == DType::Float ? quantize_across_kernel<4> : quantize_across_kernel<2>,
      geometry.blocks, kAcrossThreads, kAcrossThreads * kVectorBytes, launcher, geometry,
      scale_stride, work.from, work.to, Rounding::of(work.to), work.rule, work.ceiling);
}

}  // namespace blit::cuda
