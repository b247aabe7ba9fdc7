#pragma once

#include "csrc/lists/entry.h"
#include "ops/arguments/plain_tensor.h"
#include "ops/runtime/call.h"

namespace blit::ops {

// Two plain tensors of one shape need no further checks, and no Layouts.
inline std::optional<Entry> plain_entry(Call& call, const Tensor& dst, const Tensor& src) {
  const std::optional<PlainTensor> to = as_plain(dst);
  const std::optional<PlainTensor> from = as_plain(src);
  if (!to || !from) return std::nullopt;
  const at::IntArrayRef shape = dst.sizes();
  const at::IntArrayRef other = src.sizes();
  // With a predicate this is a short loop, and not a call of memcmp.
  if (!std::equal(shape.begin(), shape.end(), other.begin(), other.end(), std::equal_to<>()))
    return std::nullopt;
  return Entry{to->span,
               from->span,
               call.site_of(dst, to->span, src),
               call.site_of(src, from->span, dst),
               {to->element, from->element},
               dst.numel()};
}

}  // namespace blit::ops
