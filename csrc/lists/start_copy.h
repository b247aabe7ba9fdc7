// A list's copy in the background, on the routes that it would take in the foreground.
#pragma once

#include "csrc/host/background.h"
#include "csrc/lists/waves.h"

namespace blit {

// The entries of each direction. An entry that is listed again, as tied weights are, is left out.
// Throws a Refusal if any others depend on each other.
std::map<Background::Direction, std::vector<Entry>> by_direction(std::span<const Entry> entries);

// Issues one direction's on the current streams. Afterwards that of the entries' GPU follows all.
void issue_share(Executor& executor, Wave entries);

}  // namespace blit
