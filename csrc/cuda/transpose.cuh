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
  const TileGeometry geometry =
      tile_geometry(plan, {Action::kDst, Shape::kLanes, Shape::kWarpVectors * Shape::kLanes, true},
                    {Action::kSrc, Shape::kLoadLanes, std::max(4, 2 * Shape::kLoadLanes), false},
                    kMaxTileBytes, launcher.tuning);
  const EdgeShape columns = geometry.along_src.shape;
  const int shared_bytes =
      line_table_bytes(geometry) + Shape::SourceTile::bytes(geometry.along_dst.shape, columns);
  launch(transpose_kernel<Action>, geometry.blocks,
         tile_threads(columns, Shape::kLoadLanes, launcher.tuning), shared_bytes, launcher,
         geometry, action);
}

}  // namespace blit::cuda
