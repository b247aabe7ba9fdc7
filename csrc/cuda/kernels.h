// The GPU kernels, as host code sees them. Each call queues work on the current device.
#pragma once

#include <bit>

#include "csrc/core/batch.h"
#include "csrc/core/four_bit.h"
#include "csrc/core/packing.h"
#include "csrc/core/padding.h"
#include "csrc/core/reduction.h"
#include "csrc/core/scale_choice.h"
#include "csrc/cuda/scaled/quantization.h"
#include "csrc/cuda/tuning.h"

struct CUstream_st;

namespace blit::cuda {

struct Launcher {
  CUstream_st* stream;
  const Tuning& tuning;
};

// A kernel that starts early works out its addresses while the one before it drains, which is much
// of a small copy's time. Each of its threads must call await_earlier_kernels() before it touches
// global memory.
enum class Start : uint8_t { AfterEarlierWork, Early };

// One launch.
void run(const Plan& plan, const Launcher& launcher);

// Up to kRunsPerLaunch runs or kBoxesPerLaunch boxes take one launch. Their tables ride in the
// kernel's parameters, so they need no scratch and a graph can capture them. A batch `over_link`
// works on pinned memory.
constexpr int kRunsPerLaunch = 1344;
constexpr int kBoxesPerLaunch = 384;
void run_dense(const Batch& batch, bool over_link, const Launcher& launcher);
void run_boxes(const Batch& batch, const Launcher& launcher);

// The same for up to kPartsPerLaunch parts, of any widths.
constexpr int kPartsPerLaunch = 128;
void run_parts(std::span<const Part> parts, const Launcher& launcher);

void run_padding(const Padding& padding, const Launcher& launcher);

constexpr int kNumberedRunsPerLaunch = 1024;
void run(const FormulaBatch& batch, const Launcher& launcher);

// One launch each. A Reduction has 2^30 elements at most.
void run(const Reduction& reduction, const Launcher& launcher);
void run(const BlockQuantization& work, const Launcher& launcher);
void run(const ScaleChoosing& work, const Launcher& launcher);
void run(const packing::SlabRun& slabs, const Launcher& launcher);
void run(const FourBitRun& work, const Launcher& launcher);
// This one writes the scales too, for blocks of 16 or 32.
void run(const FourBitRun& work, const ScaleChoice& choice, const Launcher& launcher);

constexpr int kLayersPerLaunch = 160;
void run(const IndexedCopy& copy, bool over_link, const Launcher& launcher);

// Writes host bytes to the device through kernel parameters: they are read before this returns,
// nothing waits, and a CUDA graph keeps them.
constexpr int64_t kBytesPerWrite = 4000;
void write_bytes(Address dst, const void* src, int64_t bytes, const Launcher& launcher);

// Lowers the uint64 at `result` to the first index whose int64 key is outside [0, limit).
void find_invalid_key(Address keys, int64_t count, int64_t limit, Address result,
                      const Launcher& launcher);

// At most half full, which keeps the probes short.
inline int64_t sparse_table_buckets(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * count)));
}

// Scatters values of dst's element type to the row-major positions `keys`, skipping invalid ones.
// `table` is sparse_table_buckets() zeroed uint64s.
void set_sparse(const Layout& dst, Address keys, Address values, int64_t count, Address table,
                const Launcher& launcher);

}  // namespace blit::cuda
