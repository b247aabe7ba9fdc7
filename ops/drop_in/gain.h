// What the operators' rules of gain share. A call is served only if that is quicker than PyTorch's
// own kernel, and a tie is declined. The benchmark's `served` tables time calls on both sides of
// the rules.
#pragma once

#include <cstdint>

namespace blit::drop_in {

constexpr int64_t kShortRowBytes = 32;  // PyTorch's CPU loops pay a call for each row.

// For tests, which then need no large tensors. Every rule of gain must give way to it.
bool serves_without_gain();

// It comes first, and costs a call next to nothing.
bool is_small(int64_t elements, bool on_cpu, int64_t parts = 1);

bool has_cpu_vectors();
bool has_transfer_threads();

}  // namespace blit::drop_in
