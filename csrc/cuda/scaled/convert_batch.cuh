// foreach_convert_'s contiguous entries in one launch: batch.cuh's table, with each entry's number.
#pragma once

#include "csrc/cuda/lists/batch.cuh"
#include "csrc/cuda/scaled/formula.cuh"

namespace blit::cuda {

struct NumberedRunTable : BasicRunTable<kNumberedRunsPerLaunch> {
  uint32_t numbers[kNumberedRunsPerLaunch];
  uint32_t
      turns;  // Finding an entry takes as long as a turn, so in a large list a block has several.
};

// The geometry of an entry that has been found.
template <int SrcWidth>
struct FoundRun {
  static constexpr int64_t src_stride = SrcWidth;
  const NumberedRunTable& table;
  int entry;

  template <int Width, int Lanes, int Count>
  BLIT_DEVICE void locate(uint32_t block, Place (&places)[Count], Window (&windows)[Count]) const {
    table.locate_in<Width, Lanes>(entry, block, places, windows);
  }
};

template <class Action>
__global__ void convert_runs_kernel(const __grid_constant__ NumberedRunTable table, Action action) {
  uint32_t block = blockIdx.x;
  const int entry = table.find(block);
  action.where.origin = table.entries[entry].dst;
  action.terms.draws.entry = table.numbers[entry];
  constexpr int kPerThread = VectorShape<Action>::kVectors * VectorShape<Action>::kLanes;
  const uint32_t end = table.counts[entry] + VectorShape<Action>::kLanes;
  BLIT_NO_UNROLL
  for (uint32_t turn = block * table.turns;
       turn < (block + 1) * table.turns && turn * blockDim.x * kPerThread < end; ++turn)
    move_vectors(FoundRun<Action::kSrc>{table, entry}, turn, action, [] {});
}

template <class Action>
void launch_numbered_runs(const std::vector<NumberedRun>& runs, const Action& action,
                          const Launcher& launcher) {
  const int64_t threads = launcher.tuning.batch_threads;
  constexpr int64_t kMostTurns = 8;
  int64_t count = 0;
  for (const NumberedRun& run : runs) count += run.count;
  NumberedRunTable table;
  table.turns = std::clamp<int64_t>(count / launcher.tuning.elements_for_each_turn, 1, kMostTurns);
  fill_tables(
      table, runs,
      [&](const NumberedRun& run) {
        table.numbers[table.size] = run.number;
        table.add_run<Action>(run, threads * table.turns);
      },
      [&] {
        launch(convert_runs_kernel<Action>, table.blocks, threads, 0, launcher, table, action);
      });
}

}  // namespace blit::cuda
