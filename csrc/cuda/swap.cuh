// Swap on every walk. Each element belongs to one block, which reads both sides before it writes.
#pragma once

#include "csrc/cuda/rows.cuh"
#include "csrc/cuda/strided.cuh"
#include "csrc/cuda/tile.cuh"

namespace blit::cuda {

// The planner has made sure that both sides are aligned alike.
template <int Width>
__global__ void swap_rows_kernel(const __grid_constant__ RowGeometry geometry) {
  constexpr int kLanes = kVectorBytes / Width;
  Place place[1];
  Window window[1];
  locate_slots<Width, kLanes>(geometry, place, window);
  Fetch<Width, kLanes> dst;
  Fetch<Width, kLanes> src;
  dst.start(place[0].dst, window[0]);
  src.start(place[0].src, window[0]);
  store_window(place[0].dst, window[0], src.finish());
  store_window(place[0].src, window[0], dst.finish());
}

template <int Lanes, int Width>
constexpr int kSwapWarpVectors = Lanes* Width == kVectorBytes ? 8 : 32;

template <int Width, int Lanes>
__global__ void swap_tiles_kernel(const __grid_constant__ TileGeometry geometry) {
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

template <class Map, int Width>
__global__ void swap_elements_kernel(const __grid_constant__ ElementGeometry<Map> geometry,
                                     SignFlip flip) {
  Place places[kElementsPerThread];
  bool exists[kElementsPerThread];
  geometry.locate(places, exists);
  Pack<Width, 1> of_dst[kElementsPerThread];
  Pack<Width, 1> of_src[kElementsPerThread];
  BLIT_UNROLL
  for (int k = 0; k < kElementsPerThread; ++k) {
    if (!exists[k]) continue;
    of_dst[k] = load_element<Width>(places[k].dst, geometry.aligned);
    of_src[k] = load_element<Width>(places[k].src, geometry.aligned);
  }
  flip_signs(of_dst, flip);
  flip_signs(of_src, flip);
  BLIT_UNROLL
  for (int k = 0; k < kElementsPerThread; ++k) {
    if (!exists[k]) continue;
    store_element(places[k].dst, geometry.aligned, of_src[k]);
    store_element(places[k].src, geometry.aligned, of_dst[k]);
  }
}

template <int Width>
void launch_swap_rows(const Plan& plan, const Launcher& launcher) {
  const RowGeometry geometry = row_geometry(plan, kVectorBytes / Width, launcher.tuning);
  const int64_t threads = launcher.tuning.row_threads;
  launch(swap_rows_kernel<Width>, ceil_div<int64_t>(geometry.slots, threads), threads, 0, launcher,
         geometry);
}

template <int Width, int Lanes = kVectorBytes / Width>
void launch_swap_tiles(const Plan& plan, const Launcher& launcher) {
  constexpr int64_t kMaxTileBytes = 16384;  // Two of them must fit in shared memory.
  const Tuning& tuning = launcher.tuning;
  const EdgeNeeds needs{Width, Lanes, kSwapWarpVectors<Lanes, Width> * Lanes, false};
  const TileGeometry geometry =
      tile_geometry(plan, needs, needs, std::min(tuning.tile_bytes, kMaxTileBytes), tuning);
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

template <class Map, int Width>
void launch_swap_elements(const Plan& plan, const Launcher& launcher) {
  const ElementGeometry<Map> geometry(plan);
  const int64_t threads = launcher.tuning.strided_threads;
  launch(swap_elements_kernel<Map, Width>, geometry.blocks(threads), threads, 0, launcher, geometry,
         CastFlips(plan.dst_element, plan.src_element).before);
}

template <int Width>
void launch_swap(const Plan& plan, const Launcher& launcher) {
  switch (plan.walk) {
    case Walk::Dense:
    case Walk::Rows: return launch_swap_rows<Width>(plan, launcher);
    case Walk::Transpose: return launch_swap_tiles<Width>(plan, launcher);
    case Walk::Reshape: return launch_swap_elements<ReshapeMap, Width>(plan, launcher);
    default: return launch_swap_elements<StridedMap, Width>(plan, launcher);
  }
}

}  // namespace blit::cuda
