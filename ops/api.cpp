// The public header's functions. Every operator's first kernel is boxed, so the calls are too.
#include <ATen/core/dispatch/Dispatcher.h>

#include "ops/include/torch_blit/ops.h"

namespace torch_blit {
namespace {

c10::OperatorHandle find(const char* name, const char* overload = "") {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
}

template <class... Arguments>
torch::jit::Stack call(const c10::OperatorHandle& op, Arguments&&... arguments) {
  torch::jit::Stack stack;
  stack.reserve(sizeof...(arguments));
  (stack.emplace_back(std::forward<Arguments>(arguments)), ...);
  op.callBoxed(stack);
  return stack;
}

}  // namespace

void copy_(const at::Tensor& dst, const at::Tensor& src, bool non_blocking,
           const std::optional<at::Tensor>& staging) {
  static const auto op = find("blit::copy_");
  call(op, dst, src, non_blocking, staging);
}

void copy_flat_(const at::Tensor& dst, const at::Tensor& src,
                const std::optional<at::Tensor>& staging, std::optional<c10::SymInt> count,
                bool non_blocking) {
  static const auto op = find("blit::copy_flat_");
  call(op, dst, src, staging, std::move(count), non_blocking);
}

void copy_tile_(const at::Tensor& dst, const at::Tensor& src, c10::SymInt rows, c10::SymInt cols,
                const std::optional<at::Tensor>& staging, bool non_blocking) {
  static const auto op = find("blit::copy_tile_");
  call(op, dst, src, std::move(rows), std::move(cols), staging, non_blocking);
}

void peer_copy_(const at::Tensor& dst, const at::Tensor& src, bool non_blocking) {
  static const auto op = find("blit::peer_copy_");
  call(op, dst, src, non_blocking);
}

at::Tensor to_copy(const at::Tensor& src, std::optional<at::Device> device,
                   std::optional<at::ScalarType> dtype, bool non_blocking,
                   std::optional<at::MemoryFormat> memory_format, bool pin_memory) {
  static const auto op = find("blit::to_copy");
  return call(op, src, device, dtype, non_blocking, memory_format, pin_memory).back().toTensor();
}

void swap_(const at::Tensor& a, const at::Tensor& b, bool non_blocking) {
  static const auto op = find("blit::swap_");
  call(op, a, b, non_blocking);
}

void fill_(const at::Tensor& dst, const at::Scalar& value) {
  static const auto op = find("blit::fill_");
  call(op, dst, value);
}

void fill_(const at::Tensor& dst, const at::Tensor& value) {
  static const auto op = find("blit::fill_", "Tensor");
  call(op, dst, value);
}

void add_(const at::Tensor& dst, const at::Scalar& value) {
  static const auto op = find("blit::add_");
  call(op, dst, value);
}

void add_(const at::Tensor& dst, const at::Tensor& value) {
  static const auto op = find("blit::add_", "Tensor");
  call(op, dst, value);
}

void sequence_(const at::Tensor& dst, const at::Scalar& start, const at::Scalar& step) {
  static const auto op = find("blit::sequence_");
  call(op, dst, start, step);
}

void sequence_(const at::Tensor& dst, const at::Tensor& start, const at::Scalar& step) {
  static const auto op = find("blit::sequence_", "Tensor");
  call(op, dst, start, step);
}

void set_sparse_(const at::Tensor& dst, const at::Tensor& keys, const at::Tensor& values,
                 bool skip_invalid) {
  static const auto op = find("blit::set_sparse_");
  call(op, dst, keys, values, skip_invalid);
}

void foreach_copy_(at::TensorList dsts, at::TensorList srcs, bool non_blocking) {
  static const auto op = find("blit::foreach_copy_");
  call(op, dsts, srcs, non_blocking);
}

void foreach_fill_(at::TensorList dsts, const at::Scalar& value) {
  static const auto op = find("blit::foreach_fill_");
  call(op, dsts, value);
}

void foreach_swap_(at::TensorList a, at::TensorList b, bool non_blocking) {
  static const auto op = find("blit::foreach_swap_");
  call(op, a, b, non_blocking);
}

void copy_blocks_(at::TensorList dsts, at::TensorList srcs, const at::Tensor& dst_index,
                  const at::Tensor& src_index, int64_t dim, bool cast, bool non_blocking,
                  bool skip_invalid) {
  static const auto op = find("blit::copy_blocks_");
  call(op, dsts, srcs, dst_index, src_index, dim, cast, non_blocking, skip_invalid);
}

}  // namespace torch_blit
