#include "ops/drop_in/gain.h"

#include "csrc/cpu/level.h"
#include "csrc/host/transfer_threads.h"
#include "ops/runtime/settings.h"

namespace blit::drop_in {
namespace {

// Elements. Less on a GPU takes the time of its launch, whoever launches it.
constexpr int64_t kMinCpuCount = 1 << 14;
constexpr int64_t kMinGpuCount = 1 << 17;
constexpr int64_t kPartsPerCount = 4;
// Each part of a cat takes us longer on the host, which only as long a time on the GPU hides.
constexpr int64_t kMinCountOfManyGpuParts = 1 << 20;

constexpr int kMinTransferThreads = 3;  // The driver's own staging beats fewer.

}  // namespace

bool serves_without_gain() { return ops::settings().serve_without_gain != 0; }

// The portable loops have not been timed against PyTorch's.
bool has_cpu_vectors() { return cpu::level().loops != &cpu::kPortableLoops; }

bool has_transfer_threads() { return TransferThreads::shared().count() >= kMinTransferThreads; }

bool is_small(int64_t elements, bool on_cpu, int64_t parts) {
  if (serves_without_gain()) return elements == 0;
  if (!on_cpu && parts > kPartsPerCount) return elements / parts < kMinCountOfManyGpuParts;
  return elements < (on_cpu ? kMinCpuCount : kMinGpuCount) * ceil_div(parts, kPartsPerCount);
}

}  // namespace blit::drop_in
