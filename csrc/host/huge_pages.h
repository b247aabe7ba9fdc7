// Huge pages make a large new tensor several times as quick to write. But Linux takes the request
// as a mark on the address range, which nothing removes, and each marked range is a mapping, of
// which a process may have 65,530. So only a mapping that ends with its tensor is marked.
#pragma once

#include "csrc/core/layout.h"

namespace blit {

// From here on, glibc's malloc always makes a new mapping when its heap has no room.
constexpr int64_t kMinHugePageSpanBytes = 32 << 20;

// Whether prefer_huge_pages() would ask for them.
bool may_have_huge_pages(Span span);

// For a span that is about to be written whole. Returns whether it asked.
bool prefer_huge_pages(Span span);

}  // namespace blit
