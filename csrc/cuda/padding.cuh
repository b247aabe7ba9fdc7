// A Padding in one pass. The destination is cut into aligned vectors with no regard to its rows, so
// every store is whole. Most vectors are all border or all one row's. The few seams between those
// take three times the instructions, so a block leaves them to the end, and does them side by side.
// Rows are no shorter than a vector, which therefore meets two at most:
//
//   destination   [0abc][defg][hi00][jklm][nopq][r00s]...
//                  seam        seam              seam
#pragma once

#include "csrc/core/divisor.h"
#include "csrc/core/padding.h"
#include "csrc/cuda/vector.cuh"

namespace blit::cuda {

constexpr int kPaddedVectorsPerThread = 4;

using PaddedVector = Vector<1, kVectorBytes>;
using PaddedFetch = Fetch<1, kVectorBytes>;

// Sizes and places along the innermost axis are in elements, and windows are in bytes.
struct PaddingGeometry {
  struct Axis {
    int64_t src_stride;
    Divisor<uint32_t> size;
    uint32_t before;
    uint32_t kept;
  };

  struct Row {
    Address src;
    bool is_kept;
  };

  Place origin;
  Address src_end;
  PaddedVector border;
  uint32_t count;
  int width;
  int lanes;
  int rank = 0;
  Axis axes[Padding::kMaxAxes];

  explicit PaddingGeometry(const Padding& padding)
      : origin{padding.dst, padding.src},
        src_end(padding.src + padding.width),
        count(padding.count()),
        width(padding.width),
        lanes(kVectorBytes / width) {
    for (int at = 0; at < kVectorBytes; at += width)
      std::memcpy(reinterpret_cast<char*>(border.words) + at, &padding.value, width);
    for (const auto& [size, before, kept, stride] : padding.axes) {
      axes[rank++] = {stride, Divisor<uint32_t>(size), static_cast<uint32_t>(before),
                      static_cast<uint32_t>(kept)};
      src_end += (kept - 1) * stride;
    }
  }

  BLIT_DEVICE int row_length() const { return static_cast<int>(axes[0].size.value()); }
  BLIT_DEVICE int kept() const { return static_cast<int>(axes[0].kept); }

  // Makes an element's index that of its row, and returns its column in the source.
  BLIT_DEVICE int split(uint32_t& index) const {
    return static_cast<int>(axes[0].size.split(index) - axes[0].before);
  }

  // The indices are used up.
  template <int Count>
  BLIT_DEVICE void locate(uint32_t (&indices)[Count], Row (&rows)[Count]) const {
    uint32_t outside[Count] = {};
    BLIT_UNROLL
    for (Row& row : rows) row.src = origin.src;
    BLIT_NO_UNROLL
    for (int i = 1; i < rank; ++i) {
      BLIT_UNROLL
      for (int k = 0; k < Count; ++k) {
        const uint32_t step = axes[i].size.split(indices[k]) - axes[i].before;
        if (step >= axes[i].kept) outside[k] = 1;
        rows[k].src += step * static_cast<uint64_t>(axes[i].src_stride);
      }
    }
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) rows[k].is_kept = (outside[k] | indices[k]) == 0;
  }

  BLIT_DEVICE bool meets_the_source(int column) const { return column > -lanes && column < kept(); }

  BLIT_DEVICE void store(uint32_t index, const PaddedVector& vector) const {
    if (index >= count) return;
    store_window(origin.dst + int64_t{index} * width,
                 {0, static_cast<int>(min(count - index, static_cast<uint32_t>(lanes))) * width},
                 vector);
  }
};

template <int Count>
BLIT_DEVICE void pad_plain_vectors(const PaddingGeometry& geometry, uint32_t first) {
  const auto index = [&](int k) { return first + (k * blockDim.x + threadIdx.x) * geometry.lanes; };
  uint32_t indices[Count];
  int columns[Count];
  PaddingGeometry::Row rows[Count];
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) columns[k] = geometry.split(indices[k] = index(k));
  geometry.locate(indices, rows);
  await_earlier_kernels();

  const auto is_inside = [&](int k) {
    return columns[k] >= 0 && columns[k] + geometry.lanes <= geometry.kept();
  };
  PaddedFetch fetches[Count];
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    if (!is_inside(k) || !rows[k].is_kept) continue;
    fetches[k].start_loosely(rows[k].src + int64_t{columns[k]} * geometry.width, {0, kVectorBytes},
                             geometry.src_end);
  }
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    const bool is_seam =
        !is_inside(k) && (geometry.meets_the_source(columns[k]) ||
                          geometry.meets_the_source(columns[k] - geometry.row_length()));
    if (is_seam) continue;
    geometry.store(index(k),
                   is_inside(k) && rows[k].is_kept ? fetches[k].finish() : geometry.border);
  }
}

BLIT_DEVICE void lay_over(PaddedVector& vector, const PaddedVector& piece, Window window) {
  const auto below = [](int bytes) { return __funnelshift_lc(~0U, 0, 8 * max(bytes, 0)); };
  BLIT_UNROLL
  for (int i = 0; i < PaddedVector::kWords; ++i) {
    const uint32_t mask = below(window.run - window.first - 4 * i) & ~below(-window.first - 4 * i);
    vector.words[i] = (piece.words[i] & mask) | (vector.words[i] & ~mask);
  }
}

BLIT_DEVICE void pad_seam(const PaddingGeometry& geometry, uint32_t index) {
  uint32_t indices[2] = {index};
  const int first_column = geometry.split(indices[0]);
  indices[1] = indices[0] + 1;
  PaddingGeometry::Row rows[2];
  geometry.locate(indices, rows);
  PaddedFetch fetches[2];
  Window windows[2] = {};
  BLIT_UNROLL
  for (int k = 0; k < 2; ++k) {
    const int column = first_column - k * geometry.row_length();
    if (!rows[k].is_kept || !geometry.meets_the_source(column)) continue;
    const int skipped = max(-column, 0);
    const int taken = min(geometry.kept() - column, geometry.lanes) - skipped;
    windows[k] = {-skipped * geometry.width, taken * geometry.width};
    fetches[k].start_loosely(rows[k].src + int64_t{column} * geometry.width, windows[k],
                             geometry.src_end);
  }
  PaddedVector vector = geometry.border;
  BLIT_UNROLL
  for (int k = 0; k < 2; ++k) lay_over(vector, fetches[k].finish(), windows[k]);
  geometry.store(index, vector);
}

template <int Count>
__global__ void padding_kernel(const __grid_constant__ PaddingGeometry geometry) {
  const uint32_t length = Count * blockDim.x * geometry.lanes;
  const uint32_t first = blockIdx.x * length;
  pad_plain_vectors<Count>(geometry, first);

  // Two edges for each row, from the block's first on. Those that share a vector write it alike.
  uint32_t first_row = first;
  const int64_t first_edge = -geometry.split(first_row);
  BLIT_NO_UNROLL
  for (uint32_t edge = threadIdx.x;; edge += blockDim.x) {
    const int64_t at =
        first_edge + int64_t{edge / 2} * geometry.row_length() + edge % 2 * geometry.axes[0].kept;
    if (at >= length) return;
    const int lane = static_cast<int>(at) & (geometry.lanes - 1);
    if (at > 0 && lane != 0) pad_seam(geometry, first + static_cast<uint32_t>(at) - lane);
  }
}

inline void launch_padding(const Padding& padding, const Launcher& launcher) {
  const int64_t threads = launcher.tuning.row_threads;
  const int64_t per_block = threads * kPaddedVectorsPerThread * kVectorBytes / padding.width;
  launch<Start::Early>(padding_kernel<kPaddedVectorsPerThread>,
                       ceil_div(padding.count(), per_block), threads, 0, launcher,
                       PaddingGeometry(padding));
}

}  // namespace blit::cuda
