// From lists of Tensors to Entries.
#pragma once

#include "csrc/lists/entry.h"
#include "ops/arguments/layouts.h"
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

inline void add_entry(Call& call, Entries& entries, const Argument& dst, const Layout& dst_layout,
                      const Argument& src, const Layout& src_layout) {
  entries.add(dst_layout, src_layout, dst->numel(),
              call.site_of(dst.tensor, dst_layout.span(), src.tensor),
              call.site_of(src.tensor, src_layout.span(), dst.tensor));
}

// Checks and locates each pair of a list's copy.
inline Entries copy_entries(Op op, Call& call, const ListArgument& dsts, const ListArgument& srcs) {
  check_same_length(op, dsts, srcs);
  for (const Tensor& dst : dsts.tensors) prepare_to_write(dst);
  Entries entries;
  entries.reserve(dsts.size());
  for (int64_t i = 0; i < dsts.size(); ++i) {
    if (const auto entry = plain_entry(call, dsts.tensors[i], srcs.tensors[i])) {
      entries.add_dense(*entry);
      continue;
    }
    check_copy(op, dsts[i], srcs[i]);
    check_broadcast(op, dsts[i], srcs[i]);
    if (!has_work(dsts[i])) continue;
    const Layout dst = layout_to_write(op, dsts[i]);
    check_distinct_elements(op, dsts[i], dst);
    add_entry(call, entries, dsts[i], dst, srcs[i], layout_to_read(op, srcs[i], dsts[i]->sizes()));
  }
  return entries;
}

}  // namespace blit::ops
