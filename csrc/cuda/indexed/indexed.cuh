// The indexed walk: the same blocks of every layer of a paged cache, at indices in GPU memory. It
// is the Rows or the Strided walk of one cache block, with two more axes outside: the entry, whose
// offsets are looked up in the indices, and the layer, whose origins ride in the parameters.
#pragma once

#include "csrc/cuda/rows.cuh"
#include "csrc/cuda/strided.cuh"

namespace blit::cuda {

// From a launch's index of a row or an element to its place.
class IndexedMap {
 public:
  // `inner` are the block's axes that the indices run over first.
  IndexedMap(const IndexedCopy& copy, const JointAxes& inner)
      : per_block_(count_of(inner)),
        dst_(copy.dst),
        src_(copy.src),
        block_({copy.block.dst, copy.block.src}, inner) {}

  void select(std::span<const LayerOrigin> layers, int64_t first_entry, int64_t entries) {
    std::copy(layers.begin(), layers.end(), layers_);
    layer_count_ = static_cast<uint32_t>(layers.size());
    first_entry_ = first_entry;
    entries_ = Divisor<uint32_t>(entries);
  }

  // False past the launch's end, and for an index that is out of range.
  BLIT_DEVICE bool locate(uint32_t index, Place& place) const {
    place = block_(per_block_.split(index));
    const int64_t entry = first_entry_ + entries_.split(index);
    if (index >= layer_count_) return false;
    const int64_t dst_block = block_of(dst_, entry);
    const int64_t src_block = block_of(src_, entry);
    if (dst_block < 0 || src_block < 0) return false;
    place.dst += layers_[index].dst + dst_block * dst_.stride;
    place.src += layers_[index].src + src_block * src_.stride;
    return true;
  }

 private:
  static BLIT_DEVICE int64_t block_of(const BlockIndex& side, int64_t entry) {
    const int64_t index = pointer_at<const int64_t>(side.indices)[entry];
    if (index < 0 || index >= side.blocks) return -1;
    return side.packed ? entry : index;
  }

  Divisor<uint32_t> per_block_;
  Divisor<uint32_t> entries_{};
  uint32_t layer_count_ = 0;
  int64_t first_entry_ = 0;
  BlockIndex dst_;
  BlockIndex src_;
  IndexMap block_;
  LayerOrigin layers_[kLayersPerLaunch];
};

struct IndexedRows {
  static constexpr bool kAnyGrid = true;
  RowSeats seats;
  int64_t src_stride;
  uint32_t blocks;
  IndexedMap map;

  template <int Width, int Lanes, int Count>
  BLIT_DEVICE void locate(uint32_t block, Place (&places)[Count], Window (&windows)[Count]) const {
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      uint32_t row = (block * Count + k) * blockDim.x + threadIdx.x;
      const uint32_t seat = seats.per_row.split(row);
      const bool exists = map.locate(row, places[k]);
      windows[k] =
          enter_seat<Width, Lanes>(places[k], seat, seats.run, seats.alignment_mask, src_stride);
      if (!exists) windows[k].first = seats.run;
    }
  }
};

struct IndexedElements {
  bool aligned;
  IndexedMap map;

  BLIT_DEVICE void locate(Place (&places)[kElementsPerThread],
                          bool (&exists)[kElementsPerThread]) const {
    BLIT_UNROLL
    for (int k = 0; k < kElementsPerThread; ++k) {
      exists[k] =
          map.locate((blockIdx.x * kElementsPerThread + k) * blockDim.x + threadIdx.x, places[k]);
    }
  }
};

// Selects as many layers and entries at a time as 32-bit indices allow, with `units` in a block,
// and calls `launch(units in all)`.
template <class Launch>
void for_each_launch(const IndexedCopy& copy, IndexedMap& map, int64_t units,
                     const Launch& launch) {
  const int64_t most_blocks = std::max<int64_t>((int64_t{1} << 30) / units, 1);
  const int64_t entry_step = std::min(copy.entries, most_blocks);
  const size_t layer_step = std::min<int64_t>(most_blocks / entry_step, kLayersPerLaunch);
  for (size_t layer = 0; layer < copy.layers.size(); layer += layer_step) {
    const auto layers =
        copy.layers.subspan(layer, std::min(layer_step, copy.layers.size() - layer));
    for (int64_t entry = 0; entry < copy.entries; entry += entry_step) {
      const int64_t entries = std::min(entry_step, copy.entries - entry);
      map.select(layers, entry, entries);
      launch(units * entries * static_cast<int64_t>(layers.size()));
    }
  }
}

template <class Action>
void launch_indexed(const IndexedCopy& copy, const Action& action, bool over_link,
                    const Launcher& launcher) {
  using Shape = VectorShape<Action>;
  const Plan& block = copy.block;
  const int64_t threads = launcher.tuning.batch_threads;
  if (block.walk != Walk::Dense && block.walk != Walk::Rows) {
    IndexedElements geometry{block.aligned, IndexedMap(copy, block.axes)};
    return for_each_launch(copy, geometry.map, block.count, [&](int64_t elements) {
      launch(element_kernel<IndexedElements, Action>,
             ceil_div(elements, threads * kElementsPerThread), threads, 0, launcher, geometry,
             action);
    });
  }
  IndexedRows geometry{RowSeats(block, Shape::kLanes, launcher.tuning), block.axes[0].src_stride, 0,
                       IndexedMap(copy, axes_between(block.axes, 1, block.axes.size()))};
  for_each_launch(copy, geometry.map, geometry.seats.in_all(block), [&](int64_t seats) {
    geometry.blocks = static_cast<uint32_t>(ceil_div(seats, threads * Shape::kVectors));
    launch(vector_kernel<IndexedRows, Action>,
           grid_for(geometry.blocks, over_link, launcher.tuning), threads, 0, launcher, geometry,
           action);
  });
}

}  // namespace blit::cuda
