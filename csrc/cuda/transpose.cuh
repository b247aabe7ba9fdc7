// The Transpose walk.
#pragma once

#include "csrc/cuda/actions.cuh"
#include "csrc/cuda/tile.cuh"

namespace blit::cuda {

template <class Action>
struct TransposeShape {
  static constexpr int kLoadLanes = kVectorBytes / Action::kSrc;
  // A whole vector of the destination, unless gathering that would take too many registers.
  static constexpr int kLanes = std::min(kVectorBytes / Action::kDst, 4 * kLoadLanes);
  static constexpr int kWarpVectors = 8;
  using SourceTile = Tile<Action::kSrc, kLanes>;

  static TileGeometry geometry(const Plan& plan, const Tuning& tuning) {
    return tile_geometry(plan, {Action::kDst, kLanes, kWarpVectors * kLanes, true},
                         {Action::kSrc, kLoadLanes, std::max(4, 2 * kLoadLanes), false},
                         kMaxTileBytes, tuning);
  }

  static int shared_bytes(const TileGeometry& geometry) {
    return line_table_bytes(geometry) +
           SourceTile::bytes(geometry.along_dst.shape, geometry.along_src.shape);
  }
};

template <class Action>
__global__ void __launch_bounds__(kMaxTileThreads, tile_blocks_per_sm(Action::kSrc < 4 ||
                                                                      Action::kDst != Action::kSrc))
    transpose_kernel(const __grid_constant__ TileGeometry geometry, Action action) {
  using Shape = TransposeShape<Action>;
  char* shared = shared_memory();
  const TileEdges edges = map_lines<Action::kDst, Action::kSrc>(geometry, shared);
  const typename Shape::SourceTile tile(shared + line_table_bytes(geometry), edges.along_dst,
                                        edges.along_src);
  tile.template start_loading<Shape::kLoadLanes>();
  action.prepare();
  finish_copies_to_shared();
  __syncthreads();
  tile.template store<Shape::kWarpVectors>(action);
}

template <class Action>
void launch_transpose(const Plan& plan, const Action& action, const Launcher& launcher) {
  using Shape = TransposeShape<Action>;
  const TileGeometry geometry = Shape::geometry(plan, launcher.tuning);
  launch(transpose_kernel<Action>, geometry.blocks,
         tile_threads(geometry.along_src.shape, Shape::kLoadLanes, launcher.tuning),
         Shape::shared_bytes(geometry), launcher, geometry, action);
}

}  // namespace blit::cuda
