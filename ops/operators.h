// The operators' bodies. Each checks its arguments first, and for meta tensors does nothing else.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace blit::ops {

using at::Scalar;
using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

void copy_(const Tensor& dst, const Tensor& src, bool non_blocking, const OptionalTensor& staging);
void copy_flat_(const Tensor& dst, const Tensor& src, const OptionalTensor& staging,
                std::optional<c10::SymInt> count, bool non_blocking);
void copy_tile_(const Tensor& dst, const Tensor& src, c10::SymInt rows, c10::SymInt cols,
                const OptionalTensor& staging, bool non_blocking);
void peer_copy_(const Tensor& dst, const Tensor& src, bool non_blocking);
Tensor to_copy(const Tensor& src, std::optional<at::Device> device,
               std::optional<at::ScalarType> dtype, bool non_blocking,
               std::optional<at::MemoryFormat> memory_format, bool pin_memory);

void swap_(const Tensor& a, const Tensor& b, bool non_blocking);

void fill_(const Tensor& dst, const Scalar& value);
void fill_tensor_(const Tensor& dst, const Tensor& value);
void add_(const Tensor& dst, const Scalar& value);
void add_tensor_(const Tensor& dst, const Tensor& value);
void sequence_(const Tensor& dst, const Scalar& start, const Scalar& step);
void sequence_tensor_(const Tensor& dst, const Tensor& start, const Scalar& step);

void set_sparse_(const Tensor& dst, const Tensor& keys, const Tensor& values, bool skip_invalid);

void foreach_copy_(at::TensorList dsts, at::TensorList srcs, bool non_blocking);
void foreach_swap_(at::TensorList a, at::TensorList b, bool non_blocking);
void foreach_fill_(at::TensorList dsts, const Scalar& value);
void copy_blocks_(at::TensorList dsts, at::TensorList srcs, const Tensor& dst_index,
                  const Tensor& src_index, int64_t dim, bool cast, bool non_blocking,
                  bool skip_invalid);

}  // namespace blit::ops
