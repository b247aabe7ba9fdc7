#include "csrc/cuda/unpack.cuh"

namespace blit::cuda {

void run(const packing::SlabRun& slabs, const Launcher& launcher) {
  launch_unpacking(slabs, launcher);
}

}  // namespace blit::cuda
