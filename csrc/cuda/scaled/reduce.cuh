// A Reduction of any layout. Neighbouring threads read neighbouring vectors of the source. Each
// goes a few steps along the longest axis inside the blocks, and then offers what it has found to
// the scales. Its steps are far apart, so that the grid as a whole sweeps the source in order.
#pragma once

#include "csrc/core/reduction.h"
#include "csrc/cuda/floats.cuh"
#include "csrc/cuda/strided.cuh"

namespace blit::cuda {

constexpr int kReduceSteps = 16;
constexpr int kReduceLoads = 4;  // In flight.

struct ReduceGeometry {
  uint32_t threads;
  bool aligned;
  int64_t lane_stride;       // Between the scales of a vector's lanes.
  Divisor<uint32_t> inside;  // The threads for one step along the long axis,
  Divisor<uint32_t> leap;    // and how many of its steps have threads of their own.
  uint32_t length;
  int64_t leap_bytes;
  IndexMap map;

  static bool takes_vectors(const Reduction& reduction) {
    const int64_t width = reduction.element.width();
    const JointAxis& row = reduction.axes[0];
    int64_t bits = reduction.src | row.size * width;
    for (int i = 1; i < reduction.axes.size(); ++i) bits |= reduction.axes[i].src_stride;
    return row.src_stride == width && bits % kVectorBytes == 0;
  }

  ReduceGeometry(const Reduction& reduction, int lanes)
      : aligned(reduction.src % reduction.element.width() == 0),
        lane_stride(reduction.axes[0].dst_stride) {
    JointAxes axes = reduction.axes;
    axes[0] = {axes[0].size / lanes, axes[0].dst_stride * lanes, axes[0].src_stride * lanes};
    axes.push_back({1, 0, 0});
    JointAxis* longest = &axes.back();
    for (JointAxis& axis : axes) {
      if (axis.dst_stride == 0 && axis.size > longest->size) longest = &axis;
    }
    int64_t below = 1;
    for (const JointAxis* axis = axes.begin(); axis != longest; ++axis) below *= axis->size;
    length = longest->size;
    longest->size = std::min(longest->size, round_up(ceil_div<int64_t>(length, kReduceSteps),
                                                     ceil_div<int64_t>(kWarp, below)));
    inside = Divisor<uint32_t>(below);
    leap = Divisor<uint32_t>(longest->size);
    leap_bytes = longest->size * longest->src_stride;
    threads = count_of(axes);
    axes.truncate(axes.size() - 1);
    map = IndexMap({reduction.scales, reduction.src}, axes);
  }
};

// The scale is read first, because few offers raise it and atomics on one address take turns.
BLIT_DEVICE void offer(Address scale, uint32_t bits) {
  if (peek_global(scale) < bits) atomicMax(pointer_at<uint32_t>(scale), bits);
}

// Threads of a warp that have the same scale leave it to one of them. The others end with none.
BLIT_DEVICE void pool_in_warp(Address& scale, uint32_t& largest) {
  BLIT_UNROLL
  for (unsigned distance = kWarp / 2; distance > 0; distance /= 2) {
    const uint32_t other_largest = exchange_in_warp(largest, distance);
    if (exchange_in_warp(scale, distance) != scale) continue;
    largest = max(largest, other_largest);
    if ((threadIdx.x & distance) != 0) scale = 0;
  }
}

template <int Width, int Lanes>
__global__ void reduce_kernel(const __grid_constant__ ReduceGeometry geometry, DType dtype,
                              SignFlip flip, ScaleRule rule) {
  uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
  const bool exists = index < geometry.threads;
  Place place = geometry.map(index);
  geometry.inside.split(index);
  const uint32_t leap = geometry.leap.value();
  uint32_t largest[Lanes] = {};
  BLIT_NO_UNROLL
  for (uint32_t step = geometry.leap.split(index); exists && step < geometry.length;) {
    Vector<Width, Lanes> vectors[kReduceLoads];
    BLIT_UNROLL
    for (int k = 0; k < kReduceLoads; ++k, step += leap, place.src += geometry.leap_bytes) {
      if (step >= geometry.length) continue;
      if constexpr (Lanes == 1) {
        vectors[k] = load_element<Width>(place.src, geometry.aligned);
      } else {
        vectors[k] = Vector<Width, Lanes>::load(place.src);
      }
    }
    flip_signs(vectors, flip);
    visit_scalable<Width>(dtype, [&]<class T>(std::type_identity<T>) {
      BLIT_UNROLL
      for (const Vector<Width, Lanes>& vector : vectors) {
        BLIT_UNROLL
        for (int lane = 0; lane < Lanes; ++lane)
          largest[lane] = max(largest[lane], magnitude_of(lane_as_float<T>(vector, lane)));
      }
    });
  }
  if (Lanes > 1 && geometry.lane_stride != 0) {
    BLIT_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) {
      if (exists) offer(place.dst + lane * geometry.lane_stride, rule(largest[lane]));
    }
    return;
  }
  BLIT_UNROLL
  for (int lane = 1; lane < Lanes; ++lane) largest[0] = max(largest[0], largest[lane]);
  Address scale = exists ? place.dst : 0;
  pool_in_warp(scale, largest[0]);
  if (scale != 0) offer(scale, rule(largest[0]));
}

template <int Width>
void launch_reduction(const Reduction& reduction, const Launcher& launcher) {
  constexpr int kLanes = kVectorBytes / Width;
  const bool vectors = ReduceGeometry::takes_vectors(reduction);
  const ReduceGeometry geometry(reduction, vectors ? kLanes : 1);
  const int64_t threads = launcher.tuning.strided_threads;
  launch(vectors ? reduce_kernel<Width, kLanes> : reduce_kernel<Width, 1>,
         ceil_div<int64_t>(geometry.threads, threads), threads, 0, launcher, geometry,
         reduction.element.dtype, SignFlip(reduction.element), reduction.rule);
}

}  // namespace blit::cuda
