// What became of one of PyTorch's calls.
#pragma once

#include <ATen/core/Tensor.h>

#include <exception>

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
  at::Tensor result;  // Of an operator that makes one.

  Outcome(Reason reason) : declined(reason) {}  // NOLINT(google-explicit-constructor)
  Outcome(Route route, int64_t bytes, at::Tensor result = {})
      : route(route), bytes(bytes), result(std::move(result)) {}
};

// There was no memory for a result. PyTorch must not try again, or its observers would be told
// twice.
struct NoResult {
  std::exception_ptr error;
};

}  // namespace blit::drop_in
