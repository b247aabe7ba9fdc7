// The Strided and Reshape walks: element by element, at any strides and alignment. Neighbouring
// threads take neighbouring elements of the destination, and each turns its indices into a pair of
// addresses, loads all its elements, converts and stores them. There is no set-up and no barrier,
// which makes this the quickest walk for small tensors too.
#pragma once

#include "csrc/cuda/actions.cuh"
#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/index_map.cuh"

namespace blit::cuda {

constexpr int kElementsPerThread = 4;

struct StridedMap {
  using Index = uint32_t;
  IndexMap map;

  explicit StridedMap(const Plan& plan) : map({plan.dst, plan.src}, plan.axes) {}

  template <int Count>
  BLIT_DEVICE void locate(Index (&indices)[Count], Place (&places)[Count]) const {
    map.locate(indices, places);
  }
};

struct ReshapeMap {
  using Index = uint64_t;
  LayoutMap dst;
  LayoutMap src;

  explicit ReshapeMap(const Plan& plan)
      : dst(reshape_dst(plan)), src({plan.src, plan.conversion.src, plan.src_axes}) {}

  template <int Count>
  BLIT_DEVICE void locate(Index (&indices)[Count], Place (&places)[Count]) const {
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) places[k] = {dst(indices[k]), src(indices[k])};
  }
};

template <class Map>
struct ElementGeometry {
  typename Map::Index count;
  bool aligned;
  bool prefetches;
  Map map;

  explicit ElementGeometry(const Plan& plan)
      : count(plan.count),
        aligned(plan.aligned),
        prefetches(writes_into_most_sectors(plan)),
        map(plan) {}

  int64_t blocks(int64_t threads) const {
    return ceil_div<int64_t>(count, threads * kElementsPerThread);
  }

  BLIT_DEVICE void locate(Place (&places)[kElementsPerThread],
                          bool (&exists)[kElementsPerThread]) const {
    typename Map::Index indices[kElementsPerThread];
    BLIT_UNROLL
    for (int k = 0; k < kElementsPerThread; ++k) {
      indices[k] =
          (typename Map::Index{blockIdx.x} * kElementsPerThread + k) * blockDim.x + threadIdx.x;
      exists[k] = indices[k] < count;
    }
    map.locate(indices, places);
  }
};

template <int Width>
BLIT_DEVICE Vector<Width, 1> load_element(Address address, bool aligned) {
  if (Width == 1 || aligned) return Vector<Width, 1>::load(address);
  return single<Width>(load_unaligned<Bits<Width>>(address));
}

template <int Width>
BLIT_DEVICE void store_element(Address address, bool aligned, const Vector<Width, 1>& element) {
  if (Width == 1 || aligned) return element.store(address);
  store_unaligned(address, element[0]);
}

// A geometry has `aligned` and locate(places, exists).
template <class Geometry, class Action>
__global__ void element_kernel(const __grid_constant__ Geometry geometry, Action action) {
  Place places[kElementsPerThread];
  bool exists[kElementsPerThread];
  geometry.locate(places, exists);
  await_earlier_kernels();

  if constexpr (!kIsSwap<Action> && requires { geometry.prefetches; }) {
    BLIT_UNROLL
    for (int k = 0; k < kElementsPerThread; ++k) {
      if (geometry.prefetches && exists[k]) prefetch_global(places[k].dst);
    }
  }
  Vector<Action::kDst, 1> out[kElementsPerThread];
  if constexpr (Action::kSrc == 0) {
    action.prepare();
    action.generate(out, [&](int k, int) { return places[k].src; });
  } else {
    Vector<Action::kSrc, 1> in[kElementsPerThread];
    BLIT_UNROLL
    for (int k = 0; k < kElementsPerThread; ++k) {
      if (exists[k]) in[k] = load_element<Action::kSrc>(places[k].src, geometry.aligned);
    }
    if constexpr (kIsSwap<Action>) {
      BLIT_UNROLL
      for (int k = 0; k < kElementsPerThread; ++k) {
        if (exists[k]) out[k] = load_element<Action::kDst>(places[k].dst, geometry.aligned);
      }
      flip_signs(in, action.flip);
      flip_signs(out, action.flip);
      BLIT_UNROLL
      for (int k = 0; k < kElementsPerThread; ++k) {
        if (exists[k]) store_element(places[k].src, geometry.aligned, out[k]);
      }
    }
    Lookups<Action, 1, kElementsPerThread> lookups;
    lookups.start(action, places);
    action.prepare();
    lookups.convert(action, out, in);
  }
  BLIT_UNROLL
  for (int k = 0; k < kElementsPerThread; ++k) {
    if (exists[k]) store_element(places[k].dst, geometry.aligned, out[k]);
  }
}

template <class Map, class Action>
void launch_elements(const Plan& plan, const Action& action, const Launcher& launcher) {
  const ElementGeometry<Map> geometry(plan);
  constexpr int64_t kFewElements = 1 << 18;
  const Tuning& tuning = launcher.tuning;
  const int64_t threads =
      plan.count < kFewElements ? tuning.few_strided_threads : tuning.strided_threads;
  launch<Start::Early>(element_kernel<ElementGeometry<Map>, Action>, geometry.blocks(threads),
                       threads, 0, launcher, geometry, action);
}

}  // namespace blit::cuda
