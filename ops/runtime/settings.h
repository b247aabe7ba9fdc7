#pragma once

#include <torch/headeronly/version.h>

#include <string_view>

#include "csrc/cuda/tuning.h"
#include "csrc/exec/limits.h"

namespace blit::ops {

// The process's tuning data. Only tests and tuning runs change it, while no call is running.
struct Settings {
  Limits limits;
  cuda::Tuning cuda;

  int64_t peer_access = 1;         // 0 sends all work between GPUs through the host.
  int64_t serve_without_gain = 0;  // 1 makes the drop-in serve all that it can, however small.
  int64_t rival_release = 100 * TORCH_VERSION_MAJOR + TORCH_VERSION_MINOR;  // Of the drop-in.
};

Settings& settings();

// Returns the value that it had. The names of the CPU kernels' settings start with "cpu_".
int64_t exchange_setting(std::string_view name, int64_t value);

}  // namespace blit::ops
