#include "csrc/host/core_share.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <vector>

// Those of whichever OpenMP runtime PyTorch has loaded, if any.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] int omp_get_num_places();
[[gnu::weak, gnu::visibility("default")]] int omp_get_place_num_procs(int place);
[[gnu::weak, gnu::visibility("default")]] void omp_get_place_proc_ids(int place, int* ids);
}

namespace blit {
namespace {

namespace fs = std::filesystem;

std::optional<int> quota_in(const fs::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  // "max" in cgroup v2, and -1 in v1, stand for none.
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  // Rounded down, since a process that overdraws is stopped for the rest of the period.
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, kMaxTransferThreads));
}

std::string_view variable(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? "" : text;
}

std::optional<int> as_count(std::string_view text) {
  int count = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  if (end != text.data() + text.size() || count < 1 || count > kMaxTransferThreads) return {};
  return count;
}

cpu_set_t cores_of(pid_t process) {
  cpu_set_t cores{};
  sched_getaffinity(process, sizeof(cores), &cores);
  return cores;
}

std::vector<cpu_set_t> openmp_places() {
  std::vector<cpu_set_t> places(omp_get_num_places == nullptr ? 0 : omp_get_num_places());
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> cores(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cores.data());
    for (const int core : cores) CPU_SET(core, &places[place]);
  }
  return places;
}

}  // namespace

std::optional<int> cgroup_cores(const fs::path& root) {
  std::optional<int> least;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is id:controllers:path, and that of v2 names no controller.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // Ancestors' quotas count too, and a container may see only the top of the path.
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      if (const std::optional<int> cores = quota_in(root / "sys/fs/cgroup" / controllers / group))
        least = std::min(*cores, least.value_or(*cores));
      if (group.empty()) break;
    }
  }
  return least;
}

cpu_set_t process_cores() {
  const cpu_set_t of_main_thread = cores_of(getpid());
  cpu_set_t of_openmp{};
  bool is_bound = false;
  for (const cpu_set_t& place : openmp_places()) {
    CPU_OR(&of_openmp, &of_openmp, &place);
    is_bound |= CPU_EQUAL(&place, &of_main_thread);
  }
  return is_bound ? of_openmp : of_main_thread;
}

int share_of_cores(int own, int of_launcher, std::optional<int> quota, int processes) {
  const int of_all = std::min(of_launcher, quota.value_or(kMaxTransferThreads));
  return std::max(std::min(own, of_all / processes), 1);
}

int default_transfer_threads() {
  if (const std::string_view text = variable("TORCH_BLIT_THREADS"); !text.empty()) {
    if (const std::optional<int> count = as_count(text)) return *count;
    throw std::runtime_error("blit: TORCH_BLIT_THREADS is '" + std::string(text) +
                             "', but must be from 1 to " + std::to_string(kMaxTransferThreads));
  }
  const cpu_set_t own = process_cores();
  cpu_set_t of_launcher = cores_of(getppid());
  CPU_OR(&of_launcher, &of_launcher, &own);
  return share_of_cores(CPU_COUNT(&own), CPU_COUNT(&of_launcher), cgroup_cores(),
                        as_count(variable("LOCAL_WORLD_SIZE")).value_or(1));
}

}  // namespace blit
