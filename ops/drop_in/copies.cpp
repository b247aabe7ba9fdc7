// copy_ and _foreach_copy_.
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/COW.h>

#include "csrc/core/overlap.h"
#include "csrc/exec/dma.h"
#include "csrc/lists/list_router.h"
#include "ops/drop_in/gain.h"
#include "ops/drop_in/likeness.h"
#include "ops/drop_in/serve.h"
#include "ops/runtime/plain_entry.h"

#ifdef BLIT_WITH_CUDA
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#endif

namespace blit::drop_in {
namespace {

using at::Tensor;
using ops::Call;

std::optional<Reason> obstacle_to_copy(const Tensor& dst, const Tensor& src) {
  if (dst.is_cuda() && src.is_cuda() && dst.get_device() != src.get_device())
    return Reason::Devices;
  if (!copies_alike(dst.scalar_type(), src.scalar_type())) return Reason::Dtype;
  if (!ops::broadcasts(src.sym_sizes(), dst.sym_sizes())) return Reason::Arguments;
  return std::nullopt;
}

// A CPU takes part in its cast, in PyTorch if not here.
bool may_cast_on_cpu(const Tensor& dst, const Tensor& src) {
  return dst.scalar_type() != src.scalar_type() && (dst.is_cpu() || src.is_cpu());
}

Pair pair_of(const Tensor& dst, const Tensor& src) {
  return {ops::layout_to_write("copy_", {"dst", dst}),
          ops::layout_to_read("copy_", {"src", src}, dst.sizes()), dst.numel()};
}

bool may_overlap(const Pair& pair) {
  return self_overlap(pair.dst) != Overlap::No || overlap(pair.dst, pair.src) != Overlap::No;
}

// PyTorch leaves a non_blocking copy of pinned memory to the stream only where one DMA does it.
// Otherwise the CPU may read or write the tensor at the call, and programs come to rely on that.
bool orders_alike(Site dst, Site src, bool non_blocking, bool is_one_dma) {
  if (dst.on_host() == src.on_host()) return true;
  const Memory memory = (dst.on_host() ? dst : src).memory;
  return memory == Memory::Pageable || (memory == Memory::Pinned && (!non_blocking || is_one_dma));
}

// PyTorch returns from an upload of pageable memory with nearly all of it done, even under
// non_blocking, and programs come to rely on that too. So ours waits.
bool uploads_pageable(Site dst, Site src) {
  return !dst.on_host() && src.memory == Memory::Pageable;
}

// Runs `serve(call)`. Between host and GPU, graphs and the debugging of waits stay PyTorch's.
template <class Serve>
Outcome with_call(const Tensor& dst, const Tensor& src, const Serve& serve) {
  Outcome outcome = Reason::Ordering;
#ifdef BLIT_WITH_CUDA
  if (dst.is_cuda() != src.is_cuda()) {
    if (c10::cuda::warning_state().get_sync_debug_mode() != c10::cuda::SyncDebugMode::L_DISABLED)
      return outcome;
    const c10::DeviceIndex gpu = (dst.is_cuda() ? dst : src).get_device();
    const c10::cuda::CUDAGuard guard(gpu);
    // Our pinned scratch and events must not invalidate a capture on another stream.
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    Call::stand_in("copy_", {}, [&](Call& call) {
      if (!call.runtime().capturing(gpu)) outcome = serve(call);
    });
    return outcome;
  }
#endif
  Call::stand_in("copy_", {copy_uses_openmp(dst, src)}, [&](Call& call) { outcome = serve(call); });
  return outcome;
}

// PyTorch's kernels bump the versions of a list themselves, in ways that differ where this fails.
bool counts_versions_alike(at::TensorList dsts) {
  if (c10::InferenceMode::is_enabled()) return true;
  return !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::ADInplaceOrView) &&
         std::ranges::none_of(dsts, &Tensor::is_inference);
}

Outcome copy_list(Call& call, at::TensorList dsts, at::TensorList srcs, bool non_blocking) {
  Entries entries;
  entries.reserve(dsts.size());
  int64_t bytes = 0;
  bool must_wait = false;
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
    const bool is_one_dma = entry.strided == nullptr && entry.conversion.moves_bits();
    if (!orders_alike(entry.dst_site, entry.src_site, non_blocking, is_one_dma))
      return Reason::Ordering;
    must_wait |= non_blocking && uploads_pageable(entry.dst_site, entry.src_site);
    bytes += static_cast<int64_t>(dsts[i].nbytes());
  }
  const std::vector<Entry>& all = entries.all();
  if (all.empty()) return Reason::Small;
  if (!are_independent(all)) return Reason::Overlap;
  if (must_wait && wait_may_lose(dsts[0], bytes / std::ssize(all))) return Reason::NoGain;
  as_one_wave(call.executor(), all, non_blocking && !must_wait,
              [&](Wave wave) { run_wave(call.executor(), {Action::Copy}, wave); });
  for (const Tensor& dst : dsts) dst.unsafeGetTensorImpl()->bump_version();
  return {kernel_route(all[0].dst_site, all[0].src_site, PeerAccess::None), bytes};
}

}  // namespace

Outcome serve_copy(const Tensor& dst, const Tensor& src, bool non_blocking) {
  if (!is_ordinary(dst) || !is_ordinary(src)) return Reason::UnusualTensor;
  if (is_small(dst.numel(), dst.is_cpu() && src.is_cpu())) return Reason::Small;
  if (dst.is_cuda() != src.is_cuda() && is_small_for_the_link(dst, src)) return Reason::Small;
  if (is_a_memcpy(dst, src)) return Reason::NoGain;
  if (const std::optional<Reason> reason = obstacle_to_copy(dst, src)) return *reason;
  if (may_cast_on_cpu(dst, src) && !keeps_subnormals()) return Reason::Dtype;
  const Pair pair = pair_of(dst, src);
  if (may_overlap(pair)) return Reason::Overlap;
  return with_call(dst, src, [&](Call& call) -> Outcome {
    Transfer transfer = call.transfer(dst, src, pair, non_blocking);
    if (!orders_alike(transfer.dst, transfer.src, non_blocking, is_flat(pair)))
      return Reason::Ordering;
    if (!copy_gains(transfer)) return Reason::NoGain;
    if (non_blocking && uploads_pageable(transfer.dst, transfer.src)) {
      if (wait_may_lose(dst, static_cast<int64_t>(dst.nbytes()))) return Reason::NoGain;
      transfer.non_blocking = false;
    }
    run_transfer(call.executor(), transfer);
    return {choose_route(transfer, PeerAccess::None, call.executor().limits()),
            static_cast<int64_t>(dst.nbytes())};
  });
}

Outcome serve_foreach_copy(at::TensorList dsts, at::TensorList srcs, bool non_blocking) {
  if (dsts.empty() || dsts.size() != srcs.size()) return Reason::Arguments;
  if (is_short_list(std::ssize(dsts))) return Reason::Small;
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
                   [&](Call& call) { return copy_list(call, dsts, srcs, non_blocking); });
}

}  // namespace blit::drop_in
