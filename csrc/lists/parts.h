// Copies that are independent and only move bits, gathered for one launch or one parallel loop.
#pragma once

#include "csrc/core/batch.h"
#include "csrc/exec/executor.h"

namespace blit {

class Parts {
 public:
  Parts(Executor& executor, Queue queue) : executor_(executor), queue_(queue) {}

  // A source's strides may be negative. A large transposition or broadcast is issued at once,
  // since its own kernel gains far more than a launch costs.
  void add(const Pair& pair);
  void add(const Plan& plan);
  void flush();

 private:
  bool repays_a_launch(const Plan& plan) const;
  void add_in_halves(Plan plan);

  Executor& executor_;
  Queue queue_;
  std::vector<Part> parts_;
};

}  // namespace blit
