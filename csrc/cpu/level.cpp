#include "csrc/cpu/level.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <atomic>
#include <cstdlib>
#include <stdexcept>

namespace blit::cpu {
namespace {

constexpr const char* kVariable = "TORCH_BLIT_CPU_LEVEL";

#ifdef __x86_64__
// Clang's __builtin_cpu_supports() does not know this one.
bool has_f16c() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}
#endif

std::vector<Level> detect_levels() {
  std::vector<Level> levels{{"portable", &kPortableLoops}};
#ifdef __x86_64__
  // These also ask whether the system saves the wide registers.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !has_f16c()) return levels;
  levels.push_back({"avx2", &kAvx2Loops});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    levels.push_back({"avx512", &kAvx512Loops});
  }
#endif
  return levels;
}

const Level& find_level(const std::string& name, const char* asker) {
  std::string names;
  for (const Level& level : available_levels()) {
    if (name == level.name) return level;
    names += names.empty() ? "" : ", ";
    names += level.name;
  }
  throw std::runtime_error(std::string("blit: ") + asker + " is '" + name +
                           "', but this processor has the levels " + names);
}

const Level& initial_level() {
  const char* name = std::getenv(kVariable);  // NOLINT(concurrency-mt-unsafe)
  return name == nullptr || *name == 0 ? available_levels().back() : find_level(name, kVariable);
}

std::atomic<const Level*>& current_level() {
  static std::atomic<const Level*> current{&initial_level()};
  return current;
}

}  // namespace

const std::vector<Level>& available_levels() {
  // Never destroyed, because other threads may still be copying when the process exits.
  static const auto* const levels = new std::vector<Level>(detect_levels());
  return *levels;
}

const Level& level() { return *current_level().load(); }

void force_level(const std::string& name) { current_level() = &find_level(name, "the CPU level"); }

}  // namespace blit::cpu
