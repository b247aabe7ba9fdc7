// The kernels that move 16 bytes at a time along runs. A geometry says where the runs are:
//   locate<Width, Lanes>(block, places, windows)  Lane 0 of each of this thread's vectors, which
//                                                 are aligned in the destination.
//   src_stride, blocks
//   kAnyGrid  Whether the grid may be smaller than `blocks`.
#pragma once

#include "csrc/cuda/actions.cuh"
#include "csrc/cuda/index_map.cuh"

namespace blit::cuda {

template <class Action>
struct VectorShape {
  static constexpr int kLanes = kVectorBytes / std::max(Action::kDst, Action::kSrc);
  // A widening cast loads little at a time, so it needs more loads in flight.
  static constexpr int kVectors = Action::kSrc > 0 && Action::kSrc < Action::kDst ? 4 : 2;
};

template <int Width>
struct VectorShape<SwapBits<Width>> {
  static constexpr int kLanes = kVectorBytes / Width;
  static constexpr int kVectors = 1;
};

template <class Geometry, class Action, class Prepare>
BLIT_DEVICE void move_vectors(const Geometry& geometry, uint32_t block, const Action& action,
                              const Prepare& prepare) {
  constexpr int kLanes = VectorShape<Action>::kLanes;
  constexpr int kCount = VectorShape<Action>::kVectors;
  Place places[kCount];
  Window windows[kCount];
  geometry.template locate<Action::kDst, kLanes>(block, places, windows);
  await_earlier_kernels();

  Vector<Action::kDst, kLanes> out[kCount];
  if constexpr (Action::kSrc == 0) {
    prepare();
    action.generate(out,
                    [&](int k, int lane) { return places[k].src + lane * geometry.src_stride; });
  } else {
    Fetch<Action::kSrc, kLanes> fetches[kCount];
    BLIT_UNROLL
    for (int k = 0; k < kCount; ++k)
      fetches[k].start(places[k].src, windows[k], geometry.src_stride);
    if constexpr (kIsSwap<Action>) {
      // Both sides are aligned alike, or this would not be their walk.
      Fetch<Action::kDst, kLanes> old;
      old.start(places[0].dst, windows[0]);
      store_window(places[0].src, windows[0], old.finish());
    }
    Lookups<Action, kLanes, kCount> lookups;
    lookups.start(action, places);
    prepare();
    Vector<Action::kSrc, kLanes> in[kCount];
    BLIT_UNROLL
    for (int k = 0; k < kCount; ++k) in[k] = fetches[k].finish();
    lookups.convert(action, out, in);
  }
  BLIT_UNROLL
  for (int k = 0; k < kCount; ++k) store_window(places[k].dst, windows[k], out[k]);
}

template <class Geometry, class Action>
__global__ void vector_kernel(const __grid_constant__ Geometry geometry, Action action) {
  if constexpr (Geometry::kAnyGrid) {
    action.prepare();
    BLIT_NO_UNROLL
    for (uint32_t block = blockIdx.x; block < geometry.blocks; block += gridDim.x) {
      move_vectors(geometry, block, action, [] {});
    }
  } else {
    move_vectors(geometry, blockIdx.x, action, [&] { action.prepare(); });
  }
}

// Moves `place` from a run's start to lane 0 of a seat. Seats start at the run's address with the
// mask's bits cleared.
template <int Width, int Lanes>
BLIT_DEVICE Window enter_seat(Place& place, uint32_t seat, int run, int alignment_mask,
                              int64_t src_stride) {
  const int first =
      static_cast<int>(seat) * Lanes - (static_cast<int>(place.dst) & alignment_mask) / Width;
  place.dst += int64_t{first} * Width;
  place.src += first * src_stride;
  return {first, run};
}

inline int64_t grid_for(int64_t blocks, bool over_link, const Tuning& tuning) {
  return over_link ? std::min(blocks, tuning.link_blocks) : blocks;
}

}  // namespace blit::cuda
