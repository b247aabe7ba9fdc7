// The Transpose walk for large matrices of bytes with misaligned rows. Gathering those byte by byte
// takes more instructions than the memory leaves time for, so this moves whole words: aligned
// vectors into shared memory, 4 x 4 turns in registers, and aligned vectors out.
#pragma once

#include "csrc/cuda/index_map.cuh"
#include "csrc/cuda/pack.cuh"

namespace blit::cuda {

// Rows are contiguous in the source, and columns in the destination.
struct ByteMatrices {
  // A tile holds one vector more than it moves each way, which covers any misalignment.
  static constexpr int kHeldRows = 256;
  static constexpr int kHeldColumns = 128;
  static constexpr int kRows = kHeldRows - kVectorBytes;
  static constexpr int kColumns = kHeldColumns - kVectorBytes;
  static constexpr int kThreads = 512;  // A warp for every 16 rows.

  int rows;
  int columns;
  int64_t row_stride;
  int64_t column_stride;
  Divisor<uint32_t> band_tiles;  // Blocks go down a band of rows first, and then across it.
  Divisor<uint32_t> column_tiles;
  Divisor<uint32_t> bands;
  IndexMap batch;
};

class ByteTile {
 public:
  using Vector = Pack<1, kVectorBytes>;
  using Matrices = ByteMatrices;

  explicit BLIT_DEVICE ByteTile(const Matrices& matrices) : m_(matrices) {
    uint32_t index = blockIdx.x;
    uint32_t row_tile = m_.band_tiles.split(index);
    first_column_ = static_cast<int>(m_.column_tiles.split(index)) * Matrices::kColumns;
    row_tile += m_.bands.split(index) * m_.band_tiles.value();
    first_row_ = static_cast<int>(row_tile) * Matrices::kRows - kVectorBytes;
    corner_ = m_.batch(index);
    corner_.src += first_row_ * m_.row_stride + first_column_;
    corner_.dst += first_column_ * m_.column_stride + first_row_;
  }

  // Each row keeps its misalignment.
  BLIT_DEVICE void start_loading() const {
    constexpr int kRowVectors = Matrices::kHeldColumns / kVectorBytes;
    constexpr int kRowStep = Matrices::kThreads / kRowVectors;
    const int offset = threadIdx.x % kRowVectors * kVectorBytes;
    int row = threadIdx.x / kRowVectors;
    Address start = corner_.src + row * m_.row_stride;
    const int shift = offset - lead_of(start);  // The same for rows 16 apart.
    const Window window{first_column_ + shift, m_.columns};
    BLIT_UNROLL
    for (int k = 0; k < Matrices::kHeldRows / kRowStep; ++k) {
      if (Window{first_row_, m_.rows}.has(row)) {
        load(shared_memory() + row * Matrices::kHeldColumns + offset, start + shift, window);
      }
      row += kRowStep;
      start += kRowStep * m_.row_stride;
    }
  }

  // A thread takes 16 rows of 4 columns.
  BLIT_DEVICE void turn() const {
    const int row = threadIdx.x / kWarp * kVectorBytes;
    const int column = threadIdx.x % kWarp * 4;
    const bool exists = column < Matrices::kColumns;
    const char* rows = shared_memory() + row * Matrices::kHeldColumns + (exists ? column : 0);
    Vector columns[4];
    BLIT_UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      uint32_t words[4];
      BLIT_UNROLL
      for (int k = 0; k < 4; ++k) {
        const int i = 4 * quad + k;
        const int lead = lead_of(corner_.src + i * m_.row_stride);
        const char* word = rows + i * Matrices::kHeldColumns + (lead & ~3);
        words[k] = __funnelshift_r(load_shared<4>(word), load_shared<4>(word + 4), lead * 8);
      }
      turn_quad(words);
      BLIT_UNROLL
      for (int k = 0; k < 4; ++k) columns[k].words[quad] = words[k];
    }
    __syncthreads();
    BLIT_UNROLL
    for (int k = 0; k < 4; ++k) {
      if (exists) store_shared<kVectorBytes>(turned(column + k) + row, columns[k]);
    }
  }

  BLIT_DEVICE void store() const {
    constexpr int kColumnVectors = Matrices::kHeldRows / kVectorBytes;
    constexpr int kColumnStep = Matrices::kThreads / kColumnVectors;
    int column = threadIdx.x / kColumnVectors;
    Address start = corner_.dst + column * m_.column_stride;
    const int vector = threadIdx.x % kColumnVectors;
    const int row = vector * kVectorBytes - lead_of(start);  // The same for columns 16 apart.
    if (vector == 0) return;                                 // It is the tile before's.
    const int columns = min(int{Matrices::kColumns}, m_.columns - first_column_);
    BLIT_NO_UNROLL
    for (; column < columns; column += kColumnStep, start += kColumnStep * m_.column_stride) {
      const char* low = turned(column) + (row & -kVectorBytes);
      const char* high = turned(column) + vector * kVectorBytes;
      store_window(start + row, {first_row_ + row, m_.rows},
                   Vector::across(vector_at(low), vector_at(high), row & (kVectorBytes - 1)));
    }
  }

 private:
  static constexpr int kWarp = 32;

  static BLIT_DEVICE int lead_of(Address address) {
    return static_cast<int>(address) & (kVectorBytes - 1);
  }

  static BLIT_DEVICE void load(char* shared, Address address, Window window) {
    if (window.has_all(0, kVectorBytes)) return start_copy_to_shared<kVectorBytes>(shared, address);
    Fetch<1, kVectorBytes> part;
    part.start(address, window);
    store_shared<kVectorBytes>(shared, part.finish());
  }

  static BLIT_DEVICE void turn_quad(uint32_t (&w)[4]) {
    const uint32_t low[] = {__byte_perm(w[0], w[1], 0x5140), __byte_perm(w[2], w[3], 0x5140)};
    const uint32_t high[] = {__byte_perm(w[0], w[1], 0x7362), __byte_perm(w[2], w[3], 0x7362)};
    w[0] = __byte_perm(low[0], low[1], 0x5410);
    w[1] = __byte_perm(low[0], low[1], 0x7632);
    w[2] = __byte_perm(high[0], high[1], 0x5410);
    w[3] = __byte_perm(high[0], high[1], 0x7632);
  }

  // Each thread's columns are skewed by a vector, which puts a warp's stores in different banks.
  static BLIT_DEVICE char* turned(int column) {
    return shared_memory() + column * Matrices::kHeldRows + column / 4 * kVectorBytes;
  }

  static BLIT_DEVICE Vector vector_at(const char* shared) {
    return reinterpret<Vector>(load_shared<kVectorBytes>(shared));
  }

  const Matrices& m_;
  int first_row_;
  int first_column_;
  Place corner_;
};

static __global__ void __launch_bounds__(ByteMatrices::kThreads)
    byte_transpose_kernel(const __grid_constant__ ByteMatrices matrices) {
  const ByteTile tile(matrices);
  tile.start_loading();
  finish_copies_to_shared();
  __syncthreads();
  tile.turn();
  __syncthreads();
  tile.store();
}

inline bool suits_byte_tiles(const Plan& plan, const Tuning& tuning) {
  return plan.action == Action::Copy && plan.dst_element.width() == 1 && plan.dst_run_rank == 1 &&
         plan.src_run_rank == 1 &&
         std::min(plan.axes[0].size, plan.axes[1].size) >= tuning.min_byte_tile_run &&
         (dst_alignment_bits(plan, 0, 1) | src_alignment_bits(plan, 1, 2)) % kSectorBytes != 0;
}

inline void launch_byte_transpose(const Plan& plan, const Launcher& launcher) {
  const JointAxis rows = plan.axes[0];
  const JointAxis columns = plan.axes[1];
  const JointAxes batch = axes_between(plan.axes, 2, plan.axes.size());
  const auto row_tiles = ceil_div<int64_t>(rows.size + kVectorBytes - 1, ByteMatrices::kRows);
  const auto column_tiles = ceil_div<int64_t>(columns.size, ByteMatrices::kColumns);
  const int64_t bands = ceil_div(row_tiles, launcher.tuning.byte_tile_band);
  const int64_t band_tiles = ceil_div(row_tiles, bands);
  const ByteMatrices matrices{static_cast<int>(rows.size),
                              static_cast<int>(columns.size),
                              rows.src_stride,
                              columns.dst_stride,
                              Divisor<uint32_t>(band_tiles),
                              Divisor<uint32_t>(column_tiles),
                              Divisor<uint32_t>(bands),
                              IndexMap({plan.dst, plan.src}, batch)};
  launch(byte_transpose_kernel, band_tiles * column_tiles * bands * count_of(batch),
         ByteMatrices::kThreads, ByteMatrices::kHeldRows * ByteMatrices::kHeldColumns, launcher,
         matrices);
}

}  // namespace blit::cuda
