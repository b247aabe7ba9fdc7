// foreach_copy_, foreach_swap_ and foreach_fill_. Every entry is checked and located before any
// runs.
#include "csrc/lists/list_router.h"
#include "ops/arguments/layouts.h"
#include "ops/arguments/scalars.h"
#include "ops/arguments/swap_list.h"
#include "ops/dispatch/operator.h"
#include "ops/runtime/list_entries.h"

namespace blit::ops {
namespace {

void run_in_order(Call& call, Entries& entries, ListAction action, bool non_blocking) {
  for_each_wave(call.executor(), entries.all(), non_blocking,
                [&](Wave wave) { run_wave(call.executor(), action, wave); });
}

void foreach_copy_(at::TensorList dst_tensors, at::TensorList src_tensors, bool non_blocking) {
  constexpr Op kOp = "foreach_copy_";
  const ListArgument dsts{"dsts", dst_tensors};
  const ListArgument srcs{"srcs", src_tensors};
  Call::run(kOp, [&](Call& call) {
    Entries entries = copy_entries(kOp, call, dsts, srcs);
    run_in_order(call, entries, {Action::Copy}, non_blocking);
  });
}

void foreach_swap_(at::TensorList a_tensors, at::TensorList b_tensors, bool non_blocking) {
  constexpr Op kOp = "foreach_swap_";
  const ListArgument a{"a", a_tensors};
  const ListArgument b{"b", b_tensors};
  check_same_length(kOp, a, b);
  for (const at::TensorList list : {a_tensors, b_tensors}) {
    for (const Tensor& tensor : list) prepare_to_write(tensor);
  }
  Call::run(kOp, [&](Call& call) {
    Entries entries;
    entries.reserve(a.size());
    std::vector<int32_t> positions;
    std::vector<Access> accesses;
    std::vector<Access> b_accesses;  // Apart, so that each list's ascending runs stay whole.
    for (int32_t i = 0; i < a.size(); ++i) {
      const auto note = [&](Span first, Span second) {
        accesses.push_back({first, 2 * i, true});
        b_accesses.push_back({second, 2 * i + 1, true});
      };
      const std::optional<Entry> entry = plain_entry(call, a_tensors[i], b_tensors[i]);
      if (entry && entry->conversion.moves_bits() && !entry->dst.intersects(entry->src)) {
        note(entry->dst, entry->src);
        entries.add_dense(*entry);
      } else {
        check_swap(kOp, a[i], b[i]);
        if (!has_work(a[i])) continue;
        const Layout first = layout_to_write(kOp, a[i]);
        const Layout second = layout_to_write(kOp, b[i]);
        note(first.span(), second.span());
        if (!check_swappable(kOp, a[i], first, b[i], second)) continue;
        add_entry(call, entries, a[i], first, b[i], second);
      }
      positions.push_back(i);
    }
    accesses.insert(accesses.end(), b_accesses.begin(), b_accesses.end());
    const std::vector<bool> repeats = find_repeated_pairs(kOp, a, b, std::move(accesses));
    std::vector<Entry>& all = entries.all();
    size_t kept = 0;
    for (size_t i = 0; i < all.size(); ++i) {
      if (!repeats[positions[i]]) all[kept++] = all[i];
    }
    as_one_wave(call.executor(), {all.data(), kept}, non_blocking,
                [&](Wave wave) { run_wave(call.executor(), {Action::Swap}, wave); });
  });
}

void foreach_fill_(at::TensorList dst_tensors, const Scalar& value) {
  constexpr Op kOp = "foreach_fill_";
  const ListArgument dsts{"dsts", dst_tensors};
  for (int64_t i = 0; i < dsts.size(); ++i) {
    check_tensor(kOp, dsts[i]);
    if (i == 0 || dsts[i]->dtype() != dsts[i - 1]->dtype()) check_fill_value(kOp, dsts[i], value);
  }
  Call::run(kOp, [&](Call& call) {
    Entries entries;
    entries.reserve(dsts.size());
    for (int64_t i = 0; i < dsts.size(); ++i) {
      if (!has_work(dsts[i])) continue;
      entries.add_fill(layout_to_write(kOp, dsts[i]), Site::plain(device_number(dst_tensors[i])));
    }
    if (entries.all().empty()) return;
    const Operand exact = exact_operand(value);
    run_in_order(call, entries, {Action::Fill, address_of(&exact.bits), exact.element}, false);
  });
}

void derive_foreach_copy(Values values) {
  const std::vector<Tensor> dsts = values[0].toTensorVector();
  const std::vector<Tensor> srcs = values[1].toTensorVector();
  for (size_t i = 0; i < dsts.size(); ++i) record_assignment(dsts[i], srcs[i]);
}

void derive_foreach_swap(Values values) {
  record_swaps(values[0].toTensorVector(), values[1].toTensorVector());
}

void derive_foreach_fill(Values values) {
  for (const Tensor& dst : values[0].toTensorVector()) record_assignment(dst, {});
}

TORCH_LIBRARY_FRAGMENT(blit, m) {
  define<foreach_copy_>(
      m, "foreach_copy_(Tensor(a!)[] dsts, Tensor[] srcs, *, bool non_blocking=False) -> ()",
      {derive_foreach_copy, addressing::kBroadcast});
  define<foreach_swap_>(
      m, "foreach_swap_(Tensor(a!)[] a, Tensor(b!)[] b, *, bool non_blocking=False) -> ()",
      {derive_foreach_swap, addressing::kExchange});
  define<foreach_fill_>(m, "foreach_fill_(Tensor(a!)[] dsts, Scalar value) -> ()",
                        {derive_foreach_fill, addressing::kUniform});
}

}  // namespace
}  // namespace blit::ops

namespace torch_blit {

void foreach_copy_(at::TensorList dsts, at::TensorList srcs, bool non_blocking) {
  blit::ops::dispatch<blit::ops::foreach_copy_>(dsts, srcs, non_blocking);
}

void foreach_swap_(at::TensorList a, at::TensorList b, bool non_blocking) {
  blit::ops::dispatch<blit::ops::foreach_swap_>(a, b, non_blocking);
}

void foreach_fill_(at::TensorList dsts, const at::Scalar& value) {
  blit::ops::dispatch<blit::ops::foreach_fill_>(dsts, value);
}

}  // namespace torch_blit
