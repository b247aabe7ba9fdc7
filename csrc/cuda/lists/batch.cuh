// A list's small tensors in one launch: dense runs by vectors, and boxes by elements.
#pragma once

#include "csrc/cuda/lists/block_table.cuh"
#include "csrc/cuda/runs.cuh"
#include "csrc/cuda/strided.cuh"

namespace blit::cuda {

template <int Capacity>
struct BasicRunTable : BlockTable<Place, Capacity> {
  static constexpr bool kAnyGrid = true;
  int64_t src_stride;
  int counts[Capacity];

  template <class Action>
  void add_run(const DenseRun& run, int64_t threads) {
    using Shape = VectorShape<Action>;
    const auto block_count = static_cast<uint32_t>(threads * Shape::kVectors * Shape::kLanes);
    const int64_t lead = run.dst / Action::kDst % Shape::kLanes;
    src_stride = Action::kSrc;
    counts[this->size] = static_cast<int>(run.count);
    this->add({run.dst, run.src}, ceil_div(static_cast<uint32_t>(lead + run.count), block_count));
  }

  template <int Width, int Lanes, int Count>
  BLIT_DEVICE void locate(uint32_t block, Place (&places)[Count], Window (&windows)[Count]) const {
    const int entry = this->find(block);
    locate_in<Width, Lanes>(entry, block, places, windows);
  }

  template <int Width, int Lanes, int Count>
  BLIT_DEVICE void locate_in(int entry, uint32_t block, Place (&places)[Count],
                             Window (&windows)[Count]) const {
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      places[k] = this->entries[entry];
      windows[k] =
          enter_seat<Width, Lanes>(places[k], (block * Count + k) * blockDim.x + threadIdx.x,
                                   counts[entry], Width * Lanes - 1, src_stride);
    }
  }
};
using RunTable = BasicRunTable<kRunsPerLaunch>;

struct BoxTable : BlockTable<SmallBox, kBoxesPerLaunch> {
  static constexpr bool aligned = true;

  BLIT_DEVICE void locate(Place (&places)[kElementsPerThread],
                          bool (&exists)[kElementsPerThread]) const {
    uint32_t block = blockIdx.x;
    const SmallBox& box = entries[find(block)];
    BLIT_UNROLL
    for (int k = 0; k < kElementsPerThread; ++k) {
      uint32_t index = (block * kElementsPerThread + k) * blockDim.x + threadIdx.x;
      exists[k] = index < static_cast<uint32_t>(box.count);
      places[k] = {box.dst, box.src};
      // Real divisions: the boxes are small, and their table has no room for magic numbers.
      BLIT_NO_UNROLL
      for (int axis = 0; axis < box.rank; ++axis) {
        const int64_t step = index % box.sizes[axis];
        index /= box.sizes[axis];
        places[k].dst += step * box.dst_strides[axis];
        places[k].src += step * box.src_strides[axis];
      }
    }
  }
};

// Adds each item to the table, and calls `flush` whenever that is full or the items end.
template <class Table, class Item, class Add, class Flush>
void fill_tables(Table& table, const std::vector<Item>& items, const Add& add, const Flush& flush) {
  for (const Item& item : items) {
    add(item);
    if (!table.full() && &item != &items.back()) continue;
    flush();
    table.size = 0;
    table.blocks = 0;
  }
}

template <class Action>
void launch_runs(const Batch& batch, const Action& action, bool over_link,
                 const Launcher& launcher) {
  const int64_t threads = launcher.tuning.batch_threads;
  RunTable table;
  fill_tables(
      table, batch.runs, [&](const DenseRun& run) { table.add_run<Action>(run, threads); },
      [&] {
        launch(vector_kernel<RunTable, Action>, grid_for(table.blocks, over_link, launcher.tuning),
               threads, 0, launcher, table, action);
      });
}

template <class Action>
void launch_boxes(const Batch& batch, const Action& action, const Launcher& launcher) {
  const int64_t threads = launcher.tuning.batch_threads;
  BoxTable table;
  fill_tables(
      table, batch.boxes,
      [&](const SmallBox& box) {
        table.add(box, ceil_div<int64_t>(box.count, threads * kElementsPerThread));
      },
      [&] {
        launch(element_kernel<BoxTable, Action>, table.blocks, threads, 0, launcher, table, action);
      });
}

}  // namespace blit::cuda
