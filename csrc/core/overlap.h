// Whether layouts share bytes. The question is NP-hard, so the search has a budget.
#pragma once

#include "csrc/core/layout.h"

namespace blit {

enum class Overlap { No, Yes, Unknown };

// The steps that one question may take, each of a division or so.
constexpr int64_t kOverlapWorkLimit = 1 << 16;

Overlap overlap(const Layout& a, const Layout& b, int64_t work_limit = kOverlapWorkLimit);

// The same for the first `count` elements of each.
Overlap prefix_overlap(const Layout& a, const Layout& b, int64_t count);

// Whether two elements of one layout share a byte.
Overlap self_overlap(const Layout& layout, int64_t work_limit = kOverlapWorkLimit);

// Whether the first `count` elements are the same values at the same addresses, in order.
bool same_view(const Layout& a, const Layout& b, int64_t count);

}  // namespace blit
