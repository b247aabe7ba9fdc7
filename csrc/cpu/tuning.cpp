#include "csrc/cpu/tuning.h"

#include <stdexcept>
#include <utility>

namespace blit::cpu {

Tuning& tuning() {
  static Tuning current;
  return current;
}

int64_t exchange_tuning(const std::string& name, int64_t value) {
  constexpr int64_t kLargest = int64_t{1} << 40;
  constexpr std::pair<const char*, int64_t Tuning::*> kFields[] = {
      {"thread_bytes", &Tuning::thread_bytes},
      {"thread_elements", &Tuning::thread_elements},
      {"streaming_work_bytes", &Tuning::streaming_work_bytes},
      {"prefetching_work_bytes", &Tuning::prefetching_work_bytes},
      {"prefetch_bytes", &Tuning::prefetch_bytes},
      {"min_quartered_bytes", &Tuning::min_quartered_bytes},
      {"min_memcpy_bytes", &Tuning::min_memcpy_bytes},
      {"min_row_bytes", &Tuning::min_row_bytes},
      {"min_line_elements", &Tuning::min_line_elements},
      {"max_joined_narrowing", &Tuning::max_joined_narrowing},
      {"tile_bytes", &Tuning::tile_bytes},
      {"min_tile_bytes", &Tuning::min_tile_bytes},
      {"min_tiles", &Tuning::min_tiles},
      {"max_tile_cell_bytes", &Tuning::max_tile_cell_bytes},
      {"min_tile_run", &Tuning::min_tile_run},
      {"min_tile_count", &Tuning::min_tile_count},
      {"max_page_prefetch_run_bytes", &Tuning::max_page_prefetch_run_bytes},
  };
  if (value < 1 || value > kLargest) {
    throw std::runtime_error("blit: " + name + " must be 1 to 2^40, not " + std::to_string(value));
  }
  for (const auto& [field_name, field] : kFields) {
    if (name == field_name) return std::exchange(tuning().*field, value);
  }
  throw std::runtime_error("blit: the CPU kernels have no setting " + name);
}

}  // namespace blit::cpu
