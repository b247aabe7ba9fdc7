// A tile's way through shared memory: in along one edge, out along the other.
#pragma once

#include "csrc/cuda/tile_geometry.cuh"

namespace blit::cuda {

constexpr int64_t kMaxTileBytes = 32768;  // With its tables, within the 48 KiB that any GPU gives.

constexpr int kMaxTileThreads = 512;

// Blocks that must fit an SM, which holds a kernel to 32 or 40 registers. Narrow elements and
// changes of width need the 40, and some GPUs have room for fewer threads.
constexpr int tile_blocks_per_sm([[maybe_unused]] bool needs_40) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ < 800
  return 2;
#elif __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
  return needs_40 ? 3 : 4;
#else
  return 3;
#endif
}

// This block's part of an edge. lines[0] is the tile's first; the halo lies before it.
struct TileEdge {
  EdgeShape shape;
  const Line* lines;
};

struct TileEdges {
  TileEdge along_dst;
  TileEdge along_src;
};

BLIT_INLINE int line_table_bytes(const TileGeometry& geometry) {
  const int lines = geometry.along_dst.shape.lines() + geometry.along_src.shape.lines();
  return round_up(lines * static_cast<int>(sizeof(Line)), kVectorBytes);
}

// Each thread maps one line, which spares the tile's elements all divisions.
template <int DstWidth, int SrcWidth>
BLIT_DEVICE TileEdges map_lines(const TileGeometry& geometry, char* shared) {
  uint32_t index = blockIdx.x;
  uint32_t dst_tile = geometry.band_tiles.split(index);
  const uint32_t src_tile = geometry.src_tiles.split(index);
  dst_tile += geometry.bands.split(index) * geometry.band_tiles.value();

  Line* lines = reinterpret_cast<Line*>(shared);
  const EdgeShape dst_shape = geometry.along_dst.shape;
  const EdgeShape src_shape = geometry.along_src.shape;
  BLIT_NO_UNROLL
  for (int i = threadIdx.x; i < dst_shape.lines() + src_shape.lines(); i += blockDim.x) {
    const bool on_dst = i < dst_shape.lines();
    const Edge& edge = on_dst ? geometry.along_dst : geometry.along_src;
    const uint32_t run = edge.shape.run;
    // A line before the edge's start wraps round to one past its end.
    uint32_t outer = on_dst ? (dst_tile << dst_shape.tile_log2) + i - dst_shape.halo
                            : (src_tile << src_shape.tile_log2) + i - dst_shape.lines();
    Line line{0, 0, static_cast<int>(run) + kSectorBytes};  // Beyond any halo.
    if (outer < edge.length) {
      const uint32_t position = edge.padded_run.split(outer);
      const uint32_t padding = position < run ? 0 : position - (run - 1);
      const Place offset = edge.map(outer * run + position - padding);
      const Place origin = geometry.batch(index);
      line.own = on_dst ? origin.dst + offset.dst + padding * DstWidth
                        : origin.src + offset.src + padding * SrcWidth;
      line.other = on_dst ? offset.src : offset.dst;
      line.position = static_cast<int>(position);
    }
    lines[i] = line;
  }
  __syncthreads();
  return {{dst_shape, lines + dst_shape.halo}, {src_shape, lines + dst_shape.lines()}};
}

// Elements of `Width` bytes in shared memory, a row for each line of the edge that they leave
// along. A thread gathers `Lanes` rows of one column. Every `Lanes` rows are skewed by a vector,
// which puts a warp's gathers in different banks.
template <int Width, int Lanes>
class Tile {
 public:
  static BLIT_INLINE int bytes(EdgeShape rows, EdgeShape columns) {
    return rows.lines() * columns.tile() * Width + rows.lines() / Lanes * kVectorBytes;
  }

  BLIT_DEVICE Tile(char* shared, TileEdge rows, TileEdge columns)
      : shared_(shared), rows_(rows), columns_(columns), pitch_(columns.shape.tile() * Width) {}

  // Readable after finish_copies_to_shared() and a barrier.
  template <int LoadLanes>
  BLIT_DEVICE void start_loading() const {
    constexpr int kBytes = LoadLanes * Width;
    constexpr int kInFlight = 2;
    const int vectors_log2 = columns_.shape.tile_log2 - std::countr_zero(unsigned{LoadLanes});
    // A block is a whole number of rows wide, so each thread keeps its column.
    const int column = (threadIdx.x & ((1 << vectors_log2) - 1)) * LoadLanes;
    const int row_step = blockDim.x >> vectors_log2;
    const Line along = columns_.lines[column];
    if (along.position >= columns_.shape.run) return;
    const auto exists = [&](int row) {
      return row < rows_.shape.tile() && rows_.lines[row].position < rows_.shape.run;
    };
    int row = static_cast<int>(threadIdx.x >> vectors_log2) - rows_.shape.halo;

    if constexpr (kBytes >= 4) {
      if (!columns_.shape.ragged) {
        for (; row < rows_.shape.tile(); row += row_step) {
          if (!exists(row)) continue;
          start_copy_to_shared<kBytes>(at(row, column), along.own + rows_.lines[row].other);
        }
        return;
      }
    }
    BLIT_NO_UNROLL
    for (; row < rows_.shape.tile(); row += kInFlight * row_step) {
      Fetch<Width, LoadLanes> fetches[kInFlight];
      BLIT_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int r = row + k * row_step;
        if (!exists(r)) continue;
        fetches[k].start(along.own + rows_.lines[r].other, {along.position, columns_.shape.run});
      }
      BLIT_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int r = row + k * row_step;
        if (r < rows_.shape.tile()) store_shared<kBytes>(at(r, column), fetches[k].finish());
      }
    }
  }

  // A warp writes `WarpVectors` neighbouring vectors in each of a few neighbouring columns.
  template <int WarpVectors, class Action>
  BLIT_DEVICE void store(const Action& action) const {
    constexpr int kWarp = 32;
    constexpr int kWarpColumns = kWarp / WarpVectors;
    constexpr int kWarpRows = WarpVectors * Lanes;
    // Columns a word apart are in different banks, whichever rows their leads make them read.
    constexpr int kColumnStep = Width < 4 ? 4 / Width : 1;
    const int groups_log2 = rows_.shape.tile_log2 - std::countr_zero(unsigned{kWarpRows});
    const int lane = threadIdx.x % kWarp;
    const int lead_mask = rows_.shape.halo > 0 ? rows_.shape.halo - 1 : 0;
    const int turns = columns_.shape.tile() / kWarpColumns << groups_log2;
    BLIT_NO_UNROLL
    for (int turn = threadIdx.x / kWarp; turn < turns; turn += blockDim.x / kWarp) {
      const int row = (turn & ((1 << groups_log2) - 1)) * kWarpRows + lane % WarpVectors * Lanes;
      const int across_turn = turn >> groups_log2;
      const int column =
          (across_turn / kColumnStep * kWarpColumns + lane / WarpVectors) * kColumnStep +
          across_turn % kColumnStep;
      const Line& along = rows_.lines[row];
      const Line& across = columns_.lines[column];
      const Address address = along.own + across.other;
      // How far the run starts past a multiple of the halo, and so every vector of it is moved
      // back.
      const int lead = (static_cast<unsigned>(address) / Action::kDst - along.position) & lead_mask;
      const Window window{along.position - lead, rows_.shape.run};
      if (across.position >= columns_.shape.run || window.first >= window.run) continue;

      Pack<Width, Lanes> in[1];
      const int skewed = lead & (Lanes - 1);
      const char* first = at(row - (lead - skewed), column) - skewed * pitch_;
      if (rows_.shape.halo == 0) {
        BLIT_UNROLL
        for (int i = 0; i < Lanes; ++i) in[0].put(i, load_shared<Width>(first + i * pitch_));
      } else {
        // The first rows lie before a skew.
        BLIT_UNROLL
        for (int i = 0; i < Lanes; ++i) {
          in[0].put(i,
                    load_shared<Width>((i < skewed ? first - kVectorBytes : first) + i * pitch_));
        }
      }
      Pack<Action::kDst, Lanes> out[1];
      action.convert(out, in);
      store_window(address - lead * Action::kDst, window, out[0]);
    }
  }

 private:
  BLIT_DEVICE char* at(int row, int column) const {
    const unsigned stored_row = row + rows_.shape.halo;
    return shared_ + (stored_row * pitch_ + stored_row / Lanes * kVectorBytes + column * Width);
  }

  char* shared_;
  TileEdge rows_;
  TileEdge columns_;
  int pitch_;
};

// Tile::start_loading needs a thread for each vector of a row.
inline int64_t tile_threads(EdgeShape columns, int load_lanes, const Tuning& tuning) {
  return std::max<int64_t>(tuning.tile_threads, columns.tile() / load_lanes);
}

}  // namespace blit::cuda
