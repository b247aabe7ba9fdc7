// Swap on every walk. Each element belongs to one block, which reads both sides before it writes.
#pragma once

#include "csrc/cuda/rows.cuh"
#include "csrc/cuda/strided.cuh"
#include "csrc/cuda/tile.cuh"

namespace blit::cuda {

template <int Lanes, int Width>
constexpr int kSwapWarpVectors = Lanes* Width == kVectorBytes ? 8 : 32;

template <int Width, int Lanes>
__global__ void __launch_bounds__(kMaxTileThreads, tile_blocks_per_sm(true))
    swap_tiles_kernel(const __grid_constant__ TileGeometry geometry) {
  char* shared = shared_memory();
  const auto [along_dst, along_src] = map_lines<Width, Width>(geometry, shared);
  shared += line_table_bytes(geometry);
  const Tile<Width, Lanes> of_src(shared, along_dst, along_src);
  shared += Tile<Width, Lanes>::bytes(along_dst.shape, along_src.shape);
  const Tile<Width, Lanes> of_dst(shared, along_src, along_dst);
  of_src.template start_loading<Lanes>();
  of_dst.template start_loading<Lanes>();
  finish_copies_to_shared();
  __syncthreads();
  of_src.template store<kSwapWarpVectors<Lanes, Width>>(CopyBits<Width>{});
  of_dst.template store<kSwapWarpVectors<Lanes, Width>>(CopyBits<Width>{});
}

template <int Width, int Lanes = kVectorBytes / Width>
void launch_swap_tiles(const Plan& plan, const Launcher& launcher) {
  const Tuning& tuning = launcher.tuning;
  const EdgeNeeds needs{Width, Lanes, kSwapWarpVectors<Lanes, Width> * Lanes, false};
  const TileGeometry geometry = tile_geometry(plan, needs, needs, kMaxTileBytes / 2, tuning);
  const EdgeShape dst = geometry.along_dst.shape;
  const EdgeShape src = geometry.along_src.shape;
  if constexpr (Lanes > 1) {
    // A halo would read what another block writes, so ragged runs go element by element.
    if (dst.ragged || src.ragged) return launch_swap_tiles<Width, 1>(plan, launcher);
  }
  const int shared_bytes = line_table_bytes(geometry) + Tile<Width, Lanes>::bytes(dst, src) +
                           Tile<Width, Lanes>::bytes(src, dst);
  const int64_t threads =
      std::max(tile_threads(dst, Lanes, tuning), tile_threads(src, Lanes, tuning));
  launch(swap_tiles_kernel<Width, Lanes>, geometry.blocks, threads, shared_bytes, launcher,
         geometry);
}

template <int Width>
void launch_swap(const Plan& plan, const Launcher& launcher) {
  const SwapBits<Width> action(plan);
  switch (plan.walk) {
    case Walk::Dense:
    case Walk::Rows: return launch_rows(plan, action, launcher);
    case Walk::Transpose: return launch_swap_tiles<Width>(plan, launcher);
    case Walk::Reshape: return launch_elements<ReshapeMap>(plan, action, launcher);
    default: return launch_elements<StridedMap>(plan, action, launcher);
  }
}

}  // namespace blit::cuda
