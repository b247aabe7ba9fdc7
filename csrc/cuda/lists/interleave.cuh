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

struct InterleavedPart {
  int64_t stride;
  Divisor<uint32_t> row_length;
  BasicIndexMap<Part::kMaxAxes> rows;

  // The elements from each index on, which may go on in the next row.
  template <int Width, int Lanes, int Count>
  BLIT_DEVICE void fetch(Fetch<Width, Lanes> (&fetches)[Count], const uint32_t (&indices)[Count],
                         uint32_t count) const {
    const auto length = static_cast<int>(row_length.value());
    uint32_t row[Count];
    int columns[Count];
    Place places[Count];
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      row[k] = indices[k] < count ? indices[k] : 0;
      columns[k] = static_cast<int>(row_length.split(row[k]));
    }
    rows.locate(row, places);
    await_earlier_kernels();
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k)
      fetches[k].start(places[k].src + columns[k] * stride, {columns[k], length}, stride);
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      const int first = columns[k] - length;
      if (first <= -Lanes || indices[k] - first >= count) continue;
      uint32_t next[] = {indices[k] - first};
      Place start[1];
      row_length.split(next[0]);
      rows.locate(next, start);
      fetches[k].gather(start[0].src + first * stride, {first, length}, stride);
    }
  }
};

struct InterleavedGeometry {
  Address dst;
  uint32_t count;  // Of each part.
  InterleavedPart sources[kMaxInterleaved];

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
             part.dst == first.dst + (&part - &first) * first.width && part.axes[0].size >= lanes;
    });
  }

  explicit InterleavedGeometry(std::span<const Part> parts)
      : dst(parts[0].dst), count(parts[0].count) {
    for (size_t i = 0; i < parts.size(); ++i) {
      const JointAxes axes = parts[i].plan().axes;
      sources[i] = {axes[0].src_stride,
                    Divisor<uint32_t>(axes[0].size),
                    {{0, parts[i].src}, axes_between(axes, 1, axes.size())}};
    }
  }
};

template <int Width, int Parts>
__global__ void interleave_kernel(const __grid_constant__ InterleavedGeometry geometry) {
  constexpr int kLanes = interleaved_lanes(Width, Parts);
  constexpr int kSeats = interleaved_seats(Parts);
  constexpr int kOutLanes = kVectorBytes / Width;
  constexpr int kOuts = Parts * kLanes / kOutLanes;
  uint32_t indices[kSeats];
  BLIT_UNROLL
  for (int k = 0; k < kSeats; ++k)
    indices[k] = ((blockIdx.x * kSeats + k) * blockDim.x + threadIdx.x) * kLanes;
  Fetch<Width, kLanes> fetches[Parts][kSeats];
  BLIT_UNROLL
  for (int part = 0; part < Parts; ++part)
    geometry.sources[part].fetch(fetches[part], indices, geometry.count);
  BLIT_UNROLL
  for (int k = 0; k < kSeats; ++k) {
    if (indices[k] >= geometry.count) return;
    Vector<Width, kLanes> in[Parts];
    BLIT_UNROLL
    for (int part = 0; part < Parts; ++part) in[part] = fetches[part][k].finish();
    Vector<Width, kOutLanes> out[kOuts];
    for_each_lane(out, [&](int vector, int lane) {
      const int element = vector * kOutLanes + lane;
      return in[element % Parts][element / Parts];
    });
    const Address dst = geometry.dst + int64_t{indices[k]} * Parts * Width;
    const int left = Parts * static_cast<int>(min(geometry.count - indices[k], uint32_t{kLanes}));
    BLIT_UNROLL
    for (int i = 0; i < kOuts; ++i)
      store_window(dst + i * kVectorBytes, {i * kOutLanes, left}, out[i]);
  }
}

template <int Parts>
void launch_interleaved(std::span<const Part> parts, const Launcher& launcher) {
  visit_width(parts[0].width, [&]<int Width>(std::integral_constant<int, Width>) {
    if constexpr (Width < kVectorBytes && interleaved_lanes(Width, Parts) > 0) {
      const InterleavedGeometry geometry(parts);
      constexpr int kPerThread = interleaved_lanes(Width, Parts) * interleaved_seats(Parts);
      const int64_t threads = launcher.tuning.row_threads;
      launch<Start::Early>(interleave_kernel<Width, Parts>,
                           ceil_div<int64_t>(geometry.count, threads * kPerThread), threads, 0,
                           launcher, geometry);
    }
  });
}

inline void launch_interleaved(std::span<const Part> parts, const Launcher& launcher) {
  if (parts.size() == 2) return launch_interleaved<2>(parts, launcher);
  parts.size() == 3 ? launch_interleaved<3>(parts, launcher)
                    : launch_interleaved<4>(parts, launcher);
}

}  // namespace blit::cuda
