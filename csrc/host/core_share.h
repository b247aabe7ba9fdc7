// How many cores this process can count on.
#pragma once

#include <sched.h>

#include <filesystem>
#include <optional>

namespace blit {

// The tightest CPU quota of this process's cgroups, in whole cores. `root` stands for "/".
std::optional<int> cgroup_cores(const std::filesystem::path& root = "/");

// The cores of the main thread, or those that it had before OpenMP bound it to one place.
cpu_set_t process_cores();

// What is divided is the launcher's cores, since it may have given each process its part already.
int share_of_cores(int own, int of_launcher, std::optional<int> quota, int processes);

// TORCH_BLIT_THREADS, or else the share of one of torchrun's LOCAL_WORLD_SIZE processes. Throws if
// the first is set, but not to a count.
int default_transfer_threads();

constexpr int kMaxTransferThreads = 1024;

}  // namespace blit
