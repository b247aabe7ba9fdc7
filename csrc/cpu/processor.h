// What the tuning needs to know about this processor.
#pragma once

#include <cstdint>

namespace blit::cpu {

int64_t last_level_cache_bytes();
bool is_amd();

}  // namespace blit::cpu
