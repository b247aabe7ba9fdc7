// What an operator's body works with once its arguments are checked.
#pragma once

#include "csrc/host/crowding.h"
#include "csrc/routes/transfer.h"
#include "ops/arguments/checks.h"
#include "ops/runtime/explanation.h"
#include "ops/runtime/failing_runtime.h"
#include "ops/runtime/settings.h"

#ifdef BLIT_WITH_CUDA
#include "ops/runtime/cuda_runtime.h"
#else
#include "ops/runtime/host_runtime.h"
#endif

namespace blit::ops {

inline int device_number(const at::Tensor& tensor) {
  return tensor.is_cuda() ? tensor.get_device() : kHost;
}

class Call {
 public:
  // Runs `body(call)`. Scratch lives as long as the Call.
  template <class Body>
  static void run(Op op, const Body& body) {
    Call(Explanation::active()).serve(op, body);
  }

  template <class Body>
  static void run_even_if_explaining(Op op, const Body& body) {
    Call(nullptr).serve(op, body);
  }

  // The same in the place of one of PyTorch's calls.
  template <class Body>
  static void stand_in(Op op, StandIn how, const Body& body) {
    Call call(nullptr);
    call.machine_.stand_in(how);
    call.serve(op, body);
  }

  // The same on a thread of the background, which leaves OpenMP and the GPU's kernels to the
  // program.
  template <class Body>
  static void in_background(Op op, const Body& body) {
    Call call(nullptr);
    call.machine_.go_to_background();
    call.serve(op, body);
  }

  Executor& executor() { return executor_; }
  Runtime& runtime() { return executor_.runtime(); }

  // Host memory is looked into only if a GPU takes part, so CPU work never starts CUDA.
  Site site_of(const at::Tensor& tensor, Span span, const at::Tensor& other_side) {
    if (tensor.is_cuda() || !other_side.is_cuda()) return Site::plain(device_number(tensor));
    return machine_.use_host_memory(tensor.storage(), span, other_side.get_device());
  }

  Transfer transfer(const at::Tensor& dst, const at::Tensor& src, const Pair& pair,
                    bool non_blocking, TransferKind kind = TransferKind::Copy) {
    Transfer result{pair, site_of(dst, pair.dst.span(), src), site_of(src, pair.src.span(), dst),
                    non_blocking, kind};
    result.lacks_help = lacks_help(result);
    return result;
  }

 private:
  bool lacks_help(const Transfer& transfer) {
    if (!transfer.crosses_host_link() || transfer.host().memory != Memory::Pageable) return false;
    // The driver drains its own staging faster than one thread does a ring.
    if (!transfer.uploads() && TransferThreads::shared().count() == 1) return true;
    const int64_t bytes = transfer.pair.count * transfer.pair.dst.element.width();
    return Explanation::active() == nullptr && Crowding::shared().steps_aside(bytes);
  }

  explicit Call(Explanation* explanation)
      : executor_(chosen_runtime(explanation), settings().limits) {}

  template <class Body>
  void serve(Op op, const Body& body) {
    try {
      body(*this);
    } catch (const Refusal& refusal) {
      BLIT_CHECK(op, false, refusal.what());
    }
  }

  Runtime& chosen_runtime(Explanation* explanation) {
    if (explanation == nullptr && FailingRuntime::countdown.is_running()) return failing_;
    if (explanation == nullptr) return machine_;
    explanation->ask(&machine_);
    return *explanation;
  }

#ifdef BLIT_WITH_CUDA
  CudaRuntime machine_;
#else
  HostRuntime machine_;
#endif
  FailingRuntime failing_{machine_};
  Executor executor_;
};

}  // namespace blit::ops
