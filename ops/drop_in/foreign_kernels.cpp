#include "ops/drop_in/foreign_kernels.h"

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

// The table has a line for each key, with the file that registered its kernel.
bool was_generated_with_pytorch(const c10::OperatorHandle& op, c10::DispatchKey key) {
  const std::string table = "\n" + op.dumpComputedTable();
  const size_t line = table.find(std::string("\n") + c10::toString(key) + ": ");
  return line != std::string::npos &&
         table.find("/ATen/Register", line) < table.find('\n', line + 1);
}

}  // namespace

bool KernelWatch::Watched::is_pytorchs() {
  const c10::KernelFunction& now = c10::TypedOperatorHandle<TableReader>::kernel(op, key);
  const Seen* seen = last.load(std::memory_order_acquire);
  while (seen != nullptr && !seen->kernel._equalsBoxedAndUnboxed(now)) seen = seen->earlier;
  if (seen == nullptr) last = seen = new Seen{now, was_generated_with_pytorch(op, key), last};
  return seen->is_pytorchs;
}

void KernelWatch::add(const c10::OperatorHandle& op) {
  if (std::ranges::any_of(watched_, [&](const Watched& each) { return each.op == op; })) return;
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA})
    watched_.emplace_back(op, key);
}

bool KernelWatch::are_pytorchs(c10::DispatchKeySet keys) {
  return std::ranges::all_of(
      watched_, [&](Watched& each) { return !keys.has(each.key) || each.is_pytorchs(); });
}

}  // namespace blit::drop_in
