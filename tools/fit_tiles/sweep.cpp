// Reads layouts, and prints the time of each one's candidate tiles on the current GPU.
#include <cuda_runtime.h>

#include <iostream>

#include "csrc/cuda/tile/geometry.h"
#include "csrc/cuda/walks.h"
#include "tools/fit_tiles/sample.h"

namespace blit::fit {
namespace {

constexpr int64_t kPoolBytes = int64_t{2} << 30;  // For each side.

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

class Stopwatch {
 public:
  Stopwatch() {
    check(cudaStreamCreate(&stream_));
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&end_));
    check(cudaMalloc(&pool_, 2 * kPoolBytes));
  }

  cudaStream_t stream() const { return stream_; }

  // Of one call, from a graph of several. Each has memory that L2 has not seen for long.
  float microseconds(const Copy& copy, const std::function<void(const Plan&)>& launch) {
    constexpr int64_t kBytesInAll = 400 << 20;
    const int64_t step = round_up<int64_t>(std::max(copy.dst_bytes, copy.src_bytes), 512);
    const int64_t calls = std::clamp<int64_t>(kBytesInAll / step / 2, 2, 16);
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    for (int64_t call = 0; call <= calls; ++call, next_ += step) {
      if (next_ + step > kPoolBytes) next_ = 0;
      Plan plan = copy.plan;
      plan.dst += address_of(pool_) + next_;
      plan.src += address_of(pool_) + next_ + kPoolBytes;
      launch(plan);
      // The first call only leaves L2 as the others will find it.
      if (call == 0) check(cudaEventRecordWithFlags(start_, stream_, cudaEventRecordExternal));
    }
    check(cudaEventRecordWithFlags(end_, stream_, cudaEventRecordExternal));
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    check(cudaStreamEndCapture(stream_, &graph));
    check(cudaGraphInstantiate(&replay, graph));
    check(cudaGraphUpload(replay, stream_));
    check(cudaGraphLaunch(replay, stream_));
    check(cudaStreamSynchronize(stream_));
    check(cudaGraphExecDestroy(replay));
    check(cudaGraphDestroy(graph));
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_, end_));
    return 1000 * milliseconds / static_cast<float>(calls);
  }

 private:
  cudaStream_t stream_ = nullptr;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t end_ = nullptr;
  void* pool_ = nullptr;
  int64_t next_ = 0;
};

Sample sweep(Stopwatch& stopwatch, const std::string& layout, const Copy& copy) {
  const cuda::Tuning tuning;
  const cuda::Launcher launcher{stopwatch.stream(), tuning};
  const Plan& plan = copy.plan;
  const int64_t flat_bytes = plan.count * (plan.dst_width() + plan.src_width()) / 2 & -4096;
  const auto flat = [&](const Plan& at) {
    check(cudaMemcpyAsync(pointer_at(at.dst - plan.dst), pointer_at(at.src - plan.src), flat_bytes,
                          cudaMemcpyDeviceToDevice, launcher.stream));
  };
  Sample sample{layout,
                stopwatch.microseconds(copy, flat),
                stopwatch.microseconds(copy, [&](const Plan& at) { run_strided(at, launcher); }),
                {}};
  for (const cuda::TileShape& shape : candidates_of(plan, cuda::facts_of_current_device())) {
    if (sample.tiles.contains(name_of(shape))) continue;
    const cuda::TileLaunch tiles(cuda::PlanSide::dst(plan), cuda::PlanSide::src(plan), shape);
    sample.tiles[name_of(shape)] =
        stopwatch.microseconds(copy, [&](const Plan& at) { run_tiles(at, tiles, launcher); });
  }
  return sample;
}

}  // namespace
}  // namespace blit::fit

int main() try {
  using namespace blit;
  fit::Stopwatch stopwatch;
  fit::write(std::cout, cuda::facts_of_current_device());
  for (std::string layout; std::getline(std::cin, layout);) {
    const fit::Copy copy(layout);
    if (copy.plan.walk == Walk::Tile &&
        std::max(copy.dst_bytes, copy.src_bytes) < fit::kPoolBytes / 2)
      fit::write(std::cout, fit::sweep(stopwatch, layout, copy));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
