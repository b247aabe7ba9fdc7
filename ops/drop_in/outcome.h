// What became of one of PyTorch's calls.
#pragma once

#include "csrc/routes/choose_route.h"

namespace blit::drop_in {

// Why PyTorch's own kernel ran. The report has a text for each.
enum class Reason : uint8_t {
  Small,
  NoGain,
  UnusualTensor,
  Dtype,
  Devices,
  Arguments,
  Overlap,
  Ordering,
  ForeignKernel,
  Failure,
};

struct Outcome {
  std::optional<Reason> declined;
  Route route = Route::None;
  int64_t bytes = 0;  // Written.

  Outcome(Reason reason) : declined(reason) {}  // NOLINT(google-explicit-constructor)
  Outcome(Route route, int64_t bytes) : route(route), bytes(bytes) {}
};

}  // namespace blit::drop_in
