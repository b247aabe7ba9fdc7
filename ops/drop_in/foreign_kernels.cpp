#include "ops/drop_in/foreign_kernels.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>

namespace blit::drop_in {
struct TableReader;
}  // namespace blit::drop_in

// The dispatcher announces no new kernel, and its public ways to name one take microseconds or
// leak. It does let this template's instances read its table.
template <>
class c10::TypedOperatorHandle<blit::drop_in::TableReader> {
 public:
  static const KernelFunction& kernel(const OperatorHandle& op, DispatchKey key) {
    return op.operatorDef_->op.lookup(DispatchKeySet(key));
  }
};

namespace blit::drop_in {
namespace {

using c10::DispatchKey;

// One operator's kernel for one backend. It is looked into only when it has changed.
class KernelWatch {
 public:
  KernelWatch(Operator op, DispatchKey key)
      : op_(c10::Dispatcher::singleton().findSchemaOrThrow(
            (std::string("aten::") + name_of(op)).c_str(), "")),
        key_(key) {}

  bool is_foreign() {
    const c10::KernelFunction& now = c10::TypedOperatorHandle<TableReader>::kernel(op_, key_);
    const Seen* seen = last_.load(std::memory_order_acquire);
    while (seen != nullptr && !seen->kernel._equalsBoxedAndUnboxed(now)) seen = seen->earlier;
    if (seen == nullptr) last_ = seen = new Seen{now, !was_generated_with_pytorch(), last_};
    return seen->is_foreign;
  }

 private:
  struct Seen {  // Never freed, since another thread may be reading it.
    c10::KernelFunction kernel;
    bool is_foreign;
    const Seen* earlier;
  };

  // The table has a line for each key, with the file that registered its kernel.
  bool was_generated_with_pytorch() const {
    const std::string table = "\n" + op_.dumpComputedTable();
    const size_t line = table.find(std::string("\n") + c10::toString(key_) + ": ");
    return line != std::string::npos &&
           table.find("/ATen/Register", line) < table.find('\n', line + 1);
  }

  c10::OperatorHandle op_;
  DispatchKey key_;
  std::atomic<const Seen*> last_ = nullptr;
};

template <Operator Op>
bool is_foreign(c10::DispatchKeySet keys) {
  static auto* const on_cpu = new KernelWatch(Op, DispatchKey::CPU);
  static auto* const on_gpu = new KernelWatch(Op, DispatchKey::CUDA);
  return (keys.has_backend(c10::BackendComponent::CPUBit) && on_cpu->is_foreign()) ||
         (keys.has_backend(c10::BackendComponent::CUDABit) && on_gpu->is_foreign());
}

}  // namespace

// PyTorch's kernels for all of these may call copy_, and that of roll calls cat.
bool reaches_foreign_kernel(Operator op, c10::DispatchKeySet keys) {
  if (is_foreign<Operator::Copy>(keys)) return true;
  switch (op) {
    case Operator::Copy: return false;
    case Operator::ForeachCopy: return is_foreign<Operator::ForeachCopy>(keys);
    case Operator::Cat: return is_foreign<Operator::Cat>(keys);
    case Operator::Roll: return is_foreign<Operator::Roll>(keys) || is_foreign<Operator::Cat>(keys);
    case Operator::Flip: return is_foreign<Operator::Flip>(keys);
  }
  return true;
}

}  // namespace blit::drop_in
