// Two to four parts whose elements take turns in the destination, as for a stack along a new last
// axis. On its own each would write scraps, so a thread loads a few elements of every part:
//
//   parts         [a b c d] [w x y z]
//   destination   [a w b x c y d z]
#pragma once

#include <utility>

#include "csrc/cuda/actions.cuh"
#include "csrc/cuda/index_map.cuh"

namespace blit::cuda {

constexpr int kMaxInterleaved = 4;

// Of each part, for a whole number of vectors in the destination.
constexpr int interleaved_lanes(int width, int parts) {
  return kVectorBytes / width / (parts == 3 ? 1 : parts);
}

constexpr int interleaved_seats(int parts) { return parts == 3 ? 1 : 4; }

struct InterleavedGeometry {
  Address dst;
  uint32_t seats;
  int64_t src_strides[kMaxInterleaved];
  BasicIndexMap<Part::kMaxAxes> maps[kMaxInterleaved];

  static bool suits(std::span<const Part> parts) {
    const auto count = static_cast<int>(parts.size());
    if (count < 2 || count > kMaxInterleaved) return false;
    const Part& first = parts[0];
    const int lanes = interleaved_lanes(first.width, count);
    if (first.dst % kVectorBytes != 0 || first.width == kVectorBytes || lanes == 0) return false;
    return std::ranges::all_of(parts, [&](const Part& part) {
      int64_t pitch = int64_t{count} * first.width;
      for (const JointAxis& axis : part.axes) {
        if (axis.dst_stride != std::exchange(pitch, pitch * axis.size)) return false;
      }
      return part.width == first.width && part.count == first.count &&
             part.dst == first.dst + (&part - &first) * first.width &&
             part.axes[0].size % lanes == 0;
    });
  }

  InterleavedGeometry(std::span<const Part> parts, int lanes)
      : dst(parts[0].dst), seats(parts[0].count / lanes) {
    for (size_t i = 0; i < parts.size(); ++i) {
      JointAxes axes = parts[i].plan().axes;
      src_strides[i] = axes[0].src_stride;
      axes[0] = {axes[0].size / lanes, 0, axes[0].src_stride * lanes};
      maps[i] = {{0, parts[i].src}, axes};
    }
  }
};

template <int Width, int Parts>
__global__ void interleave_kernel(const __grid_constant__ InterleavedGeometry geometry) {
  constexpr int kLanes = interleaved_lanes(Width, Parts);
  constexpr int kSeats = interleaved_seats(Parts);
  constexpr int kOutLanes = kVectorBytes / Width;
  constexpr int kOuts = Parts * kLanes / kOutLanes;
  const auto seat = [](int k) { return (blockIdx.x * kSeats + k) * blockDim.x + threadIdx.x; };
  Fetch<Width, kLanes> fetches[kSeats][Parts];
  BLIT_UNROLL
  for (int part = 0; part < Parts; ++part) {
    uint32_t indices[kSeats];
    Place places[kSeats];
    BLIT_UNROLL
    for (int k = 0; k < kSeats; ++k) indices[k] = seat(k);
    geometry.maps[part].locate(indices, places);  // Past the end, these wrap round.
    await_earlier_kernels();
    BLIT_UNROLL
    for (int k = 0; k < kSeats; ++k)
      fetches[k][part].start(places[k].src, {0, kLanes}, geometry.src_strides[part]);
  }
  BLIT_UNROLL
  for (int k = 0; k < kSeats; ++k) {
    if (seat(k) >= geometry.seats) return;
    Vector<Width, kOutLanes> out[kOuts];
    for_each_lane(out, [&](int vector, int lane) {
      const int element = vector * kOutLanes + lane;
      return fetches[k][element % Parts].finish()[element / Parts];
    });
    BLIT_UNROLL
    for (int i = 0; i < kOuts; ++i)
      out[i].store(geometry.dst + (int64_t{seat(k)} * kOuts + i) * kVectorBytes);
  }
}

template <int Parts>
void launch_interleaved(std::span<const Part> parts, const Launcher& launcher) {
  visit_width(parts[0].width, [&]<int Width>(std::integral_constant<int, Width>) {
    if constexpr (Width < kVectorBytes && interleaved_lanes(Width, Parts) > 0) {
      const InterleavedGeometry geometry(parts, interleaved_lanes(Width, Parts));
      const int64_t threads = launcher.tuning.row_threads;
      launch<Start::Early>(interleave_kernel<Width, Parts>,
                           ceil_div<int64_t>(geometry.seats, threads * interleaved_seats(Parts)),
                           threads, 0, launcher, geometry);
    }
  });
}

inline void launch_interleaved(std::span<const Part> parts, const Launcher& launcher) {
  if (parts.size() == 2) return launch_interleaved<2>(parts, launcher);
  parts.size() == 3 ? launch_interleaved<3>(parts, launcher)
                    : launch_interleaved<4>(parts, launcher);
}

}  // namespace blit::cuda
