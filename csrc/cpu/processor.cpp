#include "csrc/cpu/processor.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace blit::cpu {

// Not from sysconf(), which on AMD processors adds up caches that one core cannot reach.
int64_t last_level_cache_bytes() {
  constexpr int64_t kIfUnknown = 32 << 20;
  int64_t largest = 0;
  for (int index = 0;; ++index) {
    std::ifstream file("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) +
                       "/size");
    int64_t kibibytes = 0;
    if (!(file >> kibibytes)) return largest > 0 ? largest : kIfUnknown;
    largest = std::max(largest, kibibytes << 10);
  }
}

bool is_amd() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

}  // namespace blit::cpu
