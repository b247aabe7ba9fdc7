// _foreach_copy_.
#include <ATen/core/Tensor.h>
#include <ATen/ops/_foreach_copy_ops.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/COW.h>

#include "csrc/lists/list_router.h"
#include "ops/drop_in/copying.h"
#include "ops/drop_in/served.h"
#include "ops/runtime/list_entries.h"

namespace blit::drop_in {
namespace {

using at::Tensor;

// Whether PyTorch has its one kernel for the list, and not a launch for each entry.
bool is_uniform(at::TensorList dsts, at::TensorList srcs) {
  for (size_t i = 0; i < dsts.size(); ++i) {
    if (dsts[i].dtype() != dsts[0].dtype() || srcs[i].dtype() != srcs[0].dtype() ||
        dsts[i].strides() != srcs[i].strides() || !dsts[i].is_non_overlapping_and_dense())
      return false;
  }
  return true;
}

// A list of smaller entries takes as long as the host needs to check it, and we check more than
// PyTorch's one kernel does.
bool is_light(at::TensorList dsts) {
  constexpr int64_t kLightEntryBytes = 512 << 10;  // On average.
  int64_t count = 0;
  for (const Tensor& dst : dsts) count += dst.numel();
  return count * dsts[0].element_size() < kLightEntryBytes * std::ssize(dsts);
}

// The usual uniform list, told at a cost that does not show.
bool is_plain_on_a_gpu(at::TensorList tensors) {
  const Tensor& first = tensors[0];
  return first.is_cuda() && is_ordinary(first) &&
         std::ranges::all_of(tensors, [&](const Tensor& each) {
           return each.key_set() == first.key_set() && each.dtype() == first.dtype() &&
                  each.is_contiguous();
         });
}

// To show that such as a matrix's columns do not overlap takes longer than PyTorch's loop does.
bool seems_strided_on_cpu(at::TensorList dsts) {
  const auto is_strided = [](const Tensor& dst) {
    return dst.is_cpu() && is_ordinary(dst) && !dst.is_non_overlapping_and_dense();
  };
  return is_strided(dsts.front()) && is_strided(dsts.back());
}

// Where a list is declined, PyTorch's loop calls copy_, which we may serve.
bool list_gains(at::TensorList dsts, at::TensorList srcs) {
  constexpr size_t kMinUniformEntries = 128;
  constexpr int64_t kMaxCpuEntry = 1 << 12;  // Elements, on average.
  constexpr int64_t kMaxLinkEntry = 1 << 18;
  if (serves_without_gain()) return true;
  if (dsts[0].is_cuda() && srcs[0].is_cuda())
    return (dsts.size() >= kMinUniformEntries && !is_light(dsts)) || !is_uniform(dsts, srcs);
  int64_t mean = 0;
  for (const Tensor& dst : dsts) mean += dst.numel() / std::ssize(dsts);
  if (dsts[0].is_cpu() && srcs[0].is_cpu()) return mean <= kMaxCpuEntry;
  return mean <= kMaxLinkEntry && has_transfer_threads();
}

// PyTorch's kernels bump the versions of a list themselves, in ways that differ where this fails.
bool counts_versions_alike(at::TensorList dsts) {
  if (c10::InferenceMode::is_enabled()) return true;
  return !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::ADInplaceOrView) &&
         std::ranges::none_of(dsts, &Tensor::is_inference);
}

Outcome copy_list(ops::Call& call, at::TensorList dsts, at::TensorList srcs, bool non_blocking) {
  Entries entries;
  entries.reserve(dsts.size());
  int64_t bytes = 0;
  bool must_wait = false;
  bool needs_a_kernel = false;
  for (const Tensor& dst : dsts) ops::prepare_to_write(dst);
  for (size_t i = 0; i < dsts.size(); ++i) {
    if (dsts[i].numel() == 0) continue;
    if (const std::optional<Entry> plain = ops::plain_entry(call, dsts[i], srcs[i])) {
      if (plain->dst.intersects(plain->src)) return Reason::Overlap;
      entries.add_dense(*plain);
    } else {
      const Pair pair = pair_of(dsts[i], srcs[i]);
      if (may_overlap(pair)) return Reason::Overlap;
      entries.add(pair.dst, pair.src, pair.count, call.site_of(dsts[i], pair.dst.span(), srcs[i]),
                  call.site_of(srcs[i], pair.src.span(), dsts[i]));
    }
    const Entry& entry = entries.all().back();
    needs_a_kernel |= entry.crosses_host_link() && !entry.is_flat();
    if (!orders_alike(entry.dst_site, entry.src_site, non_blocking, entry.is_flat()))
      return Reason::Ordering;
    must_wait |= non_blocking && uploads_pageable(entry.dst_site, entry.src_site);
    bytes += static_cast<int64_t>(dsts[i].nbytes());
  }
  const std::vector<Entry>& all = entries.all();
  if (all.empty()) return Reason::Small;
  if (!are_independent(all)) return Reason::Overlap;
  if (must_wait && wait_may_lose(dsts[0], bytes / std::ssize(all))) return Reason::NoGain;
  // PyTorch would cast and gather on the host, and not wait for room on the GPU.
  if (needs_a_kernel && !serves_without_gain() && !call.runtime().can_spare_a_kernel(all[0].gpu()))
    return Reason::NoGain;
  as_one_wave(call.executor(), all, non_blocking && !must_wait,
              [&](Wave wave) { run_wave(call.executor(), {Action::Copy}, wave); });
  for (const Tensor& dst : dsts) dst.unsafeGetTensorImpl()->bump_version();
  return {kernel_route(all[0].dst_site, all[0].src_site, PeerAccess::None), bytes};
}

Outcome serve_foreach_copy(at::TensorList dsts, at::TensorList srcs, bool non_blocking) {
  if (dsts.empty() || dsts.size() != srcs.size()) return Reason::Arguments;
  constexpr size_t kMinEntries = 16;
  if (dsts.size() < kMinEntries && !serves_without_gain()) return Reason::Small;
  if (!serves_without_gain() &&
      (seems_strided_on_cpu(dsts) ||
       (is_plain_on_a_gpu(dsts) && is_plain_on_a_gpu(srcs) && is_light(dsts))))
    return Reason::NoGain;
  bool casts_on_cpu = false;
  for (size_t i = 0; i < dsts.size(); ++i) {
    if (!is_ordinary(dsts[i]) || !is_ordinary(srcs[i])) return Reason::UnusualTensor;
    // PyTorch's kernel for GPUs writes a lazy clone without giving it memory of its own.
    if (dsts[i].is_cuda() && c10::impl::cow::is_cow_data_ptr(dsts[i].storage().data_ptr()))
      return Reason::UnusualTensor;
    if (dsts[i].device() != dsts[0].device() || srcs[i].device() != srcs[0].device())
      return Reason::Devices;
    if (const std::optional<Reason> reason = obstacle_to_copy(dsts[i], srcs[i])) return *reason;
    casts_on_cpu |= may_cast_on_cpu(dsts[i], srcs[i]);
  }
  if (casts_on_cpu && !keeps_subnormals()) return Reason::Dtype;
  if (!list_gains(dsts, srcs)) return Reason::NoGain;
  if (!counts_versions_alike(dsts)) return Reason::UnusualTensor;
  return with_call(dsts[0], srcs[0],
                   [&](ops::Call& call) { return copy_list(call, dsts, srcs, non_blocking); });
}

const Served<at::_ops::_foreach_copy_, serve_foreach_copy> kForeachCopy;

}  // namespace
}  // namespace blit::drop_in
