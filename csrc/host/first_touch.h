// Host memory whose pages have not been used yet: a file that has just been mapped, or a new
// tensor. Faulting those in one by one takes longer than copying them. All of this is only advice
// to Linux, which changes no byte and may be refused.
#pragma once

#include "csrc/core/layout.h"

namespace blit {

enum class Use : uint8_t { Read, Write };

// Judged by one page in the middle.
bool looks_untouched(Span span, Use use);

// Whether a destination of the CPU's is untouched, and large enough for that to be worth asking.
inline bool is_new_memory(Span span) {
  constexpr int64_t kMinNewMemoryBytes = 4 << 20;
  return span.bytes() >= kMinNewMemoryBytes && looks_untouched(span, Use::Write);
}

// If a destination is new memory, says so, and asks for huge pages unless the write leaves gaps.
bool prepare_new_memory(Span span, int64_t written_bytes);

void fault_in(Span span, Use use);

// New memory that a forked child shares, already faulted in and if possible on huge pages, which
// are several times as quick to get and to pin. It is for munmap(). Null if there is no room.
void* map_shared_memory(int64_t bytes);

}  // namespace blit
