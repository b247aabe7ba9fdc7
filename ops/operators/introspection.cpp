// Private operators through which Python asks about operators, calls and kernels, and changes the
// settings.
#include "csrc/cpu/level.h"
#include "csrc/host/core_share.h"
#include "csrc/host/transfer_threads.h"
#include "ops/dispatch/operator.h"
#include "ops/runtime/explanation.h"
#include "ops/runtime/settings.h"

namespace blit::ops {
namespace {

std::string addressing_of(const std::string& name) {
  return std::string(traits_of(name).addressing);
}

int64_t get_transfer_threads() { return TransferThreads::shared().count(); }

void set_transfer_threads(int64_t count) {
  BLIT_CHECK("set_transfer_threads", 1 <= count && count <= kMaxTransferThreads, "count is ", count,
             ", but must be from 1 to ", kMaxTransferThreads);
  TransferThreads::shared().set_count(static_cast<int>(count));
}

std::string current_level() { return cpu::level().name; }

std::vector<std::string> level_names() {
  std::vector<std::string> names;
  for (const cpu::Level& level : cpu::available_levels()) names.emplace_back(level.name);
  return names;
}

}  // namespace

TORCH_LIBRARY(blit, m) {
  m.def("_addressing(str name) -> str", addressing_of);
  m.def("_begin_explaining() -> ()", Explanation::begin);
  m.def("_end_explaining() -> str", Explanation::end);
  m.def("_exchange_setting(str name, int value) -> int", exchange_setting);
  m.def("_get_transfer_threads() -> int", get_transfer_threads);
  m.def("_set_transfer_threads(int count) -> ()", set_transfer_threads);
  m.def("_cpu_level() -> str", current_level);
  m.def("_cpu_levels() -> str[]", level_names);
  m.def("_force_cpu_level(str name) -> ()", cpu::force_level);
}

}  // namespace blit::ops
