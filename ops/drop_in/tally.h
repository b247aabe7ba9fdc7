// The counts behind the report. Any thread may add to them.
#pragma once

#include <ATen/core/List.h>

#include <string>
#include <tuple>

#include "ops/drop_in/outcome.h"

namespace blit::drop_in {

// Starts at zero. Processes that this one forks from then on share its counts, since a worker may
// end with no chance to report.
void clear_tally(size_t operators);
void tally(size_t op, const Outcome& outcome);

// The operator, whether it was served, the route or the reason, calls, and bytes.
using TallyRow = std::tuple<std::string, bool, std::string, int64_t, int64_t>;
c10::List<TallyRow> tally_rows(const std::vector<std::string>& operators);

}  // namespace blit::drop_in
