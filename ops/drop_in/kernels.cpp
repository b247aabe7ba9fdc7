// The switch, and the kernels that put us in the way of ATen's operators.
//
// They stand at BackendSelect, the last key before the backends. So autograd, autocast, modes and
// the profiler have seen the call as before, nothing is overridden, and to decline is to dispatch
// on.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_foreach_copy_ops.h>
#include <ATen/ops/cat_ops.h>
#include <ATen/ops/copy_ops.h>
#include <ATen/ops/flip_ops.h>
#include <ATen/ops/roll_ops.h>
#include <torch/library.h>

#include <atomic>

#include "ops/drop_in/foreign_kernels.h"
#include "ops/drop_in/gain.h"
#include "ops/drop_in/new_result.h"
#include "ops/drop_in/serve.h"
#include "ops/drop_in/tally.h"
#include "ops/include/torch_blit/ops.h"

namespace blit::drop_in {
namespace {

using c10::DispatchKeySet;

constexpr DispatchKeySet kBackends(DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect);

std::atomic<bool> switched_on;

template <class Serve>
bool is_served(Operator op, DispatchKeySet keys, const Serve& serve) {
  if (!switched_on.load(std::memory_order_acquire)) return false;
  Outcome outcome = Reason::Failure;
  try {
    outcome = reaches_foreign_kernel(op, keys) ? Reason::ForeignKernel : serve();
  } catch (const NoResult& failure) {
    tally(op, outcome);
    std::rethrow_exception(failure.error);
  } catch (const std::exception&) {
    outcome = Reason::Failure;  // PyTorch raises its own error, if any.
  }
  tally(op, outcome);
  return !outcome.declined;
}

at::Tensor& copy_kernel(DispatchKeySet keys, at::Tensor& dst, const at::Tensor& src,
                        bool non_blocking) {
  if (is_served(Operator::Copy, keys, [&] { return serve_copy(dst, src, non_blocking); }))
    return dst;
  const DeclinedCopy declined(dst, src, non_blocking);
  return at::_ops::copy_::redispatch(keys & kBackends, dst, src, non_blocking);
}

void foreach_copy_kernel(DispatchKeySet keys, at::TensorList dsts, at::TensorList srcs,
                         bool non_blocking) {
  if (!is_served(Operator::ForeachCopy, keys,
                 [&] { return serve_foreach_copy(dsts, srcs, non_blocking); })) {
    at::_ops::_foreach_copy_::redispatch(keys & kBackends, dsts, srcs, non_blocking);
  }
}

at::Tensor cat_kernel(DispatchKeySet keys, const at::ITensorListRef& tensors, int64_t dim) {
  if (at::Tensor result;
      is_served(Operator::Cat, keys, [&] { return serve_cat(result, tensors, dim); }))
    return result;
  return at::_ops::cat::redispatch(keys & kBackends, tensors, dim);
}

at::Tensor roll_kernel(DispatchKeySet keys, const at::Tensor& src, c10::SymIntArrayRef shifts,
                       at::IntArrayRef dims) {
  if (at::Tensor result;
      is_served(Operator::Roll, keys, [&] { return serve_roll(result, src, shifts, dims); }))
    return result;
  return at::_ops::roll::redispatch(keys & kBackends, src, shifts, dims);
}

at::Tensor flip_kernel(DispatchKeySet keys, const at::Tensor& src, at::IntArrayRef dims) {
  if (at::Tensor result;
      is_served(Operator::Flip, keys, [&] { return serve_flip(result, src, dims); }))
    return result;
  return at::_ops::flip::redispatch(keys & kBackends, src, dims);
}

// Never undone, since another thread may be inside a kernel. Until now the dispatcher skips this
// key, so no thread reads the entries that this fills.
const torch::Library* register_kernels() {
  auto* library = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::BackendSelect,
                                     __FILE__, __LINE__);
  const auto add = [&](Operator op, auto kernel) {
    const std::string name = std::string("aten::") + name_of(op);
    const auto handle = c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "");
    if (!handle.hasKernelForDispatchKey(c10::DispatchKey::BackendSelect))  // Someone else's.
      library->impl(name.c_str(), kernel);
  };
  add(Operator::Copy, TORCH_FN(copy_kernel));
  add(Operator::ForeachCopy, TORCH_FN(foreach_copy_kernel));
  add(Operator::Cat, TORCH_FN(cat_kernel));
  add(Operator::Roll, TORCH_FN(roll_kernel));
  add(Operator::Flip, TORCH_FN(flip_kernel));
  return library;
}

TORCH_LIBRARY_FRAGMENT(blit, m) {
  m.def("_enable() -> ()", torch_blit::enable);
  m.def("_disable() -> ()", torch_blit::disable);
  m.def("_is_enabled() -> bool", torch_blit::is_enabled);
  m.def("_report() -> ((str, bool, str, int, int)[])", tally_rows);
}

}  // namespace
}  // namespace blit::drop_in

namespace torch_blit {

void enable() {
  [[maybe_unused]] static const torch::Library* const kernels = blit::drop_in::register_kernels();
  if (is_enabled()) return;
  blit::drop_in::clear_tally();
  blit::drop_in::switched_on = true;
}

void disable() { blit::drop_in::switched_on = false; }

bool is_enabled() { return blit::drop_in::switched_on; }

}  // namespace torch_blit
