// What puts a function of ours in the way of one of ATen's operators. Each file of operators/ ends
// with a line such as
//
//   const Served<at::_ops::flip, serve_flip> kFlip;
//
// The function takes the operator's arguments. It declines before it has written anything, unless
// it throws, and even then PyTorch must be able to start again.
//
// The kernel stands at BackendSelect, the last key before the backends. So autograd, autocast,
// modes and the profiler have seen the call as before, and to decline is to dispatch on.
#pragma once

#include <torch/library.h>

#include <atomic>

#include "ops/drop_in/foreign_kernels.h"
#include "ops/drop_in/tally.h"

namespace blit::drop_in {

inline std::atomic<bool> switched_on;

class ServedOperator {
 public:
  // `calls` names the operators, but for copy_, that PyTorch's kernel leaves its work to.
  ServedOperator(c10::OperatorName name, torch::CppFunction kernel, std::vector<std::string> calls);

  static std::vector<ServedOperator*>& all();

  // Once, before the switch first goes on.
  void install(torch::Library& library);
  std::string name() const { return name_.name.substr(name_.name.find("::") + 2); }

  template <class Serve>
  Outcome attempt(c10::DispatchKeySet keys, const Serve& serve) {
    Outcome outcome = Reason::Failure;
    try {
      outcome = kernels_.are_pytorchs(keys) ? serve() : Reason::ForeignKernel;
    } catch (const NoResult& failure) {
      tally(number_, outcome);
      std::rethrow_exception(failure.error);
    } catch (const std::exception&) {
      outcome = Reason::Failure;  // PyTorch raises its own error, if any.
    }
    tally(number_, outcome);
    return outcome;
  }

 private:
  size_t number_;
  c10::OperatorName name_;
  torch::CppFunction kernel_;
  std::vector<std::string> calls_;
  KernelWatch kernels_;
};

struct NoGuard {
  explicit NoGuard(const auto&... /*arguments*/) {}
};

// A Guard is made of the arguments, and lives while PyTorch does a call that was declined.
template <class Op, auto Serve, class Guard = NoGuard, class Schema = typename Op::schema>
class Served;

template <class Op, auto Serve, class Guard, class Result, class... Arguments>
class Served<Op, Serve, Guard, Result(Arguments...)> {
 public:
  explicit Served(std::vector<std::string> calls = {}) {
    entry_ = new ServedOperator({Op::name, Op::overload_name}, torch::CppFunction(TORCH_FN(kernel)),
                                std::move(calls));
  }

 private:
  static Result kernel(c10::DispatchKeySet keys, Arguments... arguments) {
    keys = keys &
           c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect);
    if (!switched_on.load(std::memory_order_acquire)) return Op::redispatch(keys, arguments...);
    Outcome outcome = entry_->attempt(keys, [&] { return Serve(arguments...); });
    if (outcome.declined) {
      const Guard guard(arguments...);
      return Op::redispatch(keys, arguments...);
    }
    if constexpr (std::is_reference_v<Result>) {
      return std::get<0>(std::tie(arguments...));
    } else if constexpr (!std::is_void_v<Result>) {
      return std::move(outcome.result);
    }
  }

  static inline ServedOperator* entry_ =
      nullptr;  // Never freed, since threads may copy during exit.
};

}  // namespace blit::drop_in
