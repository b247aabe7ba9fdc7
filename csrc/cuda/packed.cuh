// The Packed walk: a few channels that are interleaved on one side and planes on the other. A
// block takes all channels of a stretch of pixels, so both sides see long runs.
#pragma once

#include "csrc/cuda/actions.cuh"
#include "csrc/cuda/index_map.cuh"

namespace blit::cuda {

// One side of a tile: a single interleaved run, or a run for each channel.
struct PackedSide {
  int runs;
  int64_t run_stride;
  int per_pixel;              // Elements that a run advances by from pixel to pixel.
  int gap;                    // Of those, the last ones that are not ours (RGB out of RGBA).
  Divisor<uint32_t> vectors;  // In a run of a full tile.

  BLIT_INLINE int run(int pixels) const { return pixels * per_pixel - gap; }
};

struct PackedGeometry {
  int pixels;
  int tile_pixels;
  Divisor<uint32_t> tiles;
  Divisor<uint32_t> dst_channels;  // Interleaved in a run of the destination.
  PackedSide dst;
  PackedSide src;
  IndexMap batch;
};

// Padding after every 128 bytes spreads the gathers over the banks, whatever the channel count.
template <int Width>
BLIT_INLINE unsigned padded_offset(unsigned offset) {
  return offset + offset / 128 * (Width < 4 ? 4 : Width);
}

template <int Width>
BLIT_DEVICE void load_packed_tile(const PackedSide& side, Address origin, int pixels,
                                  char* shared) {
  constexpr int kLanes = kVectorBytes / Width;
  constexpr int kPieceBytes = Width < 4 ? 4 : Width;
  constexpr int kInFlight = 4;
  const uint32_t vectors = side.runs * side.vectors.value();
  BLIT_NO_UNROLL
  for (uint32_t base = threadIdx.x; base < vectors; base += kInFlight * blockDim.x) {
    Fetch<Width, kLanes> fetches[kInFlight];
    BLIT_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      uint32_t run = base + k * blockDim.x;
      if (run >= vectors) continue;
      const int first = static_cast<int>(side.vectors.split(run)) * kLanes;
      fetches[k].start(origin + run * side.run_stride + first * Width, {first, side.run(pixels)});
    }
    BLIT_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      const uint32_t vector = base + k * blockDim.x;
      if (vector >= vectors) continue;
      const Pack<Width, kLanes> pack = fetches[k].finish();
      char* to = shared + padded_offset<Width>(vector * kVectorBytes);
      BLIT_UNROLL
      for (int piece = 0; piece < kVectorBytes; piece += kPieceBytes) {
        store_shared<kPieceBytes>(to + piece, pack, piece);
      }
    }
  }
}

template <class Action>
constexpr int kPackedLanes = std::min(kVectorBytes / Action::kDst, 2 * kVectorBytes / Action::kSrc);

template <class Action>
__global__ void packed_kernel(const __grid_constant__ PackedGeometry geometry, Action action) {
  constexpr int kDst = Action::kDst;
  constexpr int kSrc = Action::kSrc;
  constexpr int kLanes = kPackedLanes<Action>;
  const PackedSide& dst = geometry.dst;
  const PackedSide& src = geometry.src;
  char* shared = shared_memory();

  uint32_t image = blockIdx.x;
  const int first_pixel = static_cast<int>(geometry.tiles.split(image)) * geometry.tile_pixels;
  const int pixels = min(geometry.tile_pixels, geometry.pixels - first_pixel);
  Place origin = geometry.batch(image);
  origin.dst += int64_t{first_pixel} * dst.per_pixel * kDst;
  origin.src += int64_t{first_pixel} * src.per_pixel * kSrc;
  load_packed_tile<kSrc>(src, origin.src, pixels, shared);
  action.prepare();
  __syncthreads();

  // How far the source's copy in shared memory moves for the next pixel and the next channel.
  const int pixel_step = src.per_pixel * kSrc;
  const int channel_step = src.runs == 1 ? kSrc : geometry.tile_pixels * kSrc;
  const int channels = dst.per_pixel;
  const int wrap_step = pixel_step - (channels - 1) * channel_step;
  BLIT_NO_UNROLL
  for (uint32_t vector = threadIdx.x; vector < dst.runs * dst.vectors.value();
       vector += blockDim.x) {
    uint32_t run = vector;
    const int slot = static_cast<int>(dst.vectors.split(run));
    const Address start = origin.dst + run * dst.run_stride;
    const int lead = (static_cast<int>(start) & (kLanes * kDst - 1)) / kDst;
    const Window window{slot * kLanes - lead, dst.run(pixels)};
    if (window.first >= window.run) continue;

    // Counted from kLanes pixels back, since lane 0 may lie before the run.
    uint32_t pixel = window.first + kLanes * channels;
    int channel = static_cast<int>(geometry.dst_channels.split(pixel));
    int offset = (static_cast<int>(pixel) - kLanes) * pixel_step +
                 (channel + static_cast<int>(run)) * channel_step;
    Pack<kSrc, kLanes> in[1];
    BLIT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      if (window.has(lane))
        in[0].put(lane, load_shared<kSrc>(shared + padded_offset<kSrc>(offset)));
      const bool wraps = ++channel == channels;
      offset += wraps ? wrap_step : channel_step;
      channel = wraps ? 0 : channel;
    }
    Pack<kDst, kLanes> out[1];
    action.convert(out, in);
    store_window(start + int64_t{window.first} * kDst, window, out[0]);
  }
}

inline PackedGeometry packed_geometry(const Plan& plan, int lanes, const Tuning& tuning) {
  constexpr int64_t kPixelMultiple = 128;  // Keeps every tile's runs aligned as the first's are.
  const int dst_width = plan.dst_element.width();
  const int src_width = plan.src_element.width();
  const bool to_planes = plan.axes[0].size > plan.axes[1].size;
  const JointAxis pixels = plan.axes[to_planes ? 0 : 1];
  const JointAxis channels = plan.axes[to_planes ? 1 : 0];
  const int count = static_cast<int>(channels.size);
  const int pitch = to_planes ? static_cast<int>(pixels.src_stride / src_width) : count;

  const int64_t fitting = tuning.packed_tile_bytes / std::max(pitch * src_width, count * dst_width);
  const int64_t most = std::max(fitting / kPixelMultiple, int64_t{1}) * kPixelMultiple;
  const int64_t tiles = ceil_div(pixels.size, most);
  const int64_t tile_pixels = round_up(ceil_div(pixels.size, tiles), kPixelMultiple);

  const auto side = [&](bool planar, int64_t plane_stride, int side_lanes, bool ragged) {
    const int per_pixel = planar ? 1 : pitch;
    return PackedSide{planar ? count : 1, plane_stride, per_pixel, planar ? 0 : pitch - count,
                      Divisor<uint32_t>(tile_pixels * per_pixel / side_lanes + (ragged ? 1 : 0))};
  };
  const bool ragged = dst_alignment_bits(plan, 0, to_planes ? 1 : 2) % (lanes * dst_width) != 0;
  return {static_cast<int>(pixels.size),
          static_cast<int>(tile_pixels),
          Divisor<uint32_t>(ceil_div(pixels.size, tile_pixels)),
          Divisor<uint32_t>(to_planes ? 1 : count),
          side(to_planes, channels.dst_stride, lanes, ragged),
          side(!to_planes, channels.src_stride, kVectorBytes / src_width, false),
          IndexMap({plan.dst, plan.src}, axes_between(plan.axes, 2, plan.axes.size()))};
}

template <class Action>
void launch_packed(const Plan& plan, const Action& action, const Launcher& launcher) {
  const PackedGeometry geometry = packed_geometry(plan, kPackedLanes<Action>, launcher.tuning);
  const int64_t images = plan.count / (plan.axes[0].size * plan.axes[1].size);
  const unsigned shared_bytes =
      padded_offset<Action::kSrc>(geometry.src.runs * geometry.src.vectors.value() * kVectorBytes);
  launch(packed_kernel<Action>, images * geometry.tiles.value(), launcher.tuning.packed_threads,
         shared_bytes, launcher, geometry, action);
}

}  // namespace blit::cuda
