// start_copy. It checks and locates its entries at the call, and leaves them to the lanes.
#include "ops/background/start_copy.h"

#include <ATen/core/grad_mode.h>
#include <c10/core/InferenceMode.h>
#include <torch/custom_class.h>

#include <set>

#include "csrc/lists/start_copy.h"
#include "ops/include/torch_blit/ops.h"
#include "ops/operators/pack.h"
#include "ops/runtime/list_entries.h"
#include "ops/runtime/settings.h"
#include "ops/runtime/storage_watch.h"

#ifdef BLIT_WITH_CUDA
#include "ops/runtime/event_fence.h"
#include "ops/runtime/streams.h"
#endif

namespace blit::ops {
namespace {

constexpr Op kStartCopy = "start_copy";
using Stage = Progress::Stage;

// The dispatcher's layers do this for an operator.
void check_needs_no_dispatch(const ListArgument& list, bool is_written) {
  for (int64_t i = 0; i < list.size(); ++i) {
    const Tensor& tensor = list.tensors[i];
    BLIT_CHECK(kStartCopy, tensor.defined(), list[i], " is undefined");
    BLIT_CHECK(kStartCopy, !tensor.key_set().has(c10::DispatchKey::Python), list[i],
               " is a subclass that runs operators in its own way. Use foreach_copy_");
    BLIT_CHECK(
        kStartCopy,
        !(tensor.requires_grad() && at::GradMode::is_enabled()) && !tensor._fw_grad(0).defined(),
        list[i], " would record a gradient. Detach it, or call this under torch.no_grad()");
    BLIT_CHECK(kStartCopy,
               !is_written || !tensor.is_inference() || c10::InferenceMode::is_enabled(), list[i],
               " is an inference tensor, which cannot be written outside inference mode. Write to "
               "a clone() of it, or call this under torch.inference_mode()");
  }
}

void warn_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& failure) {
    TORCH_WARN("blit.start_copy: a copy that nobody waited for has failed: ", failure.what());
  }
}

#ifdef BLIT_WITH_CUDA
// Between two GPUs, the stream of either follows all of a share's work.
struct ShareEnd final : EventFence {
  Background::Direction direction;

  explicit ShareEnd(Background::Direction direction)
      : EventFence(current_stream(std::max(direction.first, direction.second)),
                   cudaEventBlockingSync),
        direction(direction) {}
};
#endif

std::optional<int> most_threads_for(const std::vector<Entry>& entries,
                                    const std::vector<Unpacking>& unpackings) {
  int64_t bytes = 0;
  for (const Entry& entry : entries) {
    if (!entry.crosses_host_link()) return std::nullopt;
    bytes += entry.count * entry.element(entry.host_end()).width();
  }
  for (const Unpacking& each : unpackings) bytes += each.dst.count() * each.dst.element.width();
  const Limits& limits = settings().limits;
  if (bytes >= limits.short_share_bytes) return std::nullopt;
  return static_cast<int>(limits.short_share_threads);
}

Background::Share share_of(Background::Direction direction, std::vector<Entry> entries,
                           const std::shared_ptr<const Entries>& layouts,
                           std::vector<Unpacking> unpackings) {
  std::erase_if(unpackings, [&](const Unpacking& each) {
    return Background::Direction{each.dst_site.device, kHost} != direction;
  });
  std::set<Address> stand_ins;
  for (const Unpacking& each : unpackings) stand_ins.insert(each.packed);
  std::erase_if(entries, [&](const Entry& entry) { return stand_ins.contains(entry.src.begin); });
  const auto issue = [entries = std::move(entries), layouts, unpackings = std::move(unpackings),
                      countdown = FailingRuntime::countdown] {
    FailingRuntime::countdown = countdown;
    const TransferThreads::SparedCores for_the_caller(TransferThreads::shared(),
                                                      most_threads_for(entries, unpackings));
    Call::in_background(kStartCopy, [&](Call& call) {
      if (!entries.empty()) issue_share(call.executor(), entries);
      unpack(call.executor(), unpackings, /*non_blocking=*/true);
    });
  };
#ifdef BLIT_WITH_CUDA
  std::map<int, std::shared_ptr<EventFence>> starts;
  for (const int device : {direction.first, direction.second}) {
    if (device != kHost && !starts.contains(device))
      starts[device] = std::make_shared<EventFence>(current_stream(device));
  }
  if (!starts.empty()) {
    return {direction, [issue, starts, direction]() -> SharedFence {
              // Another thread may be capturing a graph.
              const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
              c10::cuda::set_device(index_of(starts.begin()->first));
              for (const auto& [device, start] : starts) start->hold_up(use_own_stream(device));
              issue();
              return std::make_shared<ShareEnd>(direction);
            }};
  }
#endif
  return {direction, [issue] {
            issue();
            return SharedFence();
          }};
}

}  // namespace

std::shared_ptr<Progress> start_copy(at::TensorList dst_tensors, at::TensorList src_tensors,
                                     at::IntArrayRef packed) {
  // One element stands in for each packed source, so that its entry is checked with the others.
  std::vector<Tensor> with_stand_ins = packed.empty() ? std::vector<Tensor>() : src_tensors.vec();
  for (const int64_t i : packed)
    with_stand_ins.at(i) = src_tensors[i].view(at::kBFloat16).select(0, 0);
  const ListArgument dsts{"dsts", dst_tensors};
  const ListArgument srcs{"srcs", packed.empty() ? src_tensors : with_stand_ins};
  BLIT_CHECK(kStartCopy, Explanation::active() == nullptr,
             "explain cannot follow it to another thread. Explain foreach_copy_ instead");
  check_needs_no_dispatch(dsts, true);
  check_needs_no_dispatch(srcs, false);
  std::vector<Background::Share> shares;
  Call::run(kStartCopy, [&](Call& call) {
    const auto entries =
        std::make_shared<const Entries>(copy_entries(kStartCopy, call, dsts, srcs));
    auto directions = by_direction(entries->all());
    for (const auto& [direction, _] : directions) {
      for (const int device : {direction.first, direction.second}) {
        if (device != kHost) call.executor().refuse_capture(device, "it runs on another thread");
      }
    }
    std::vector<Unpacking> unpackings;
    for (const int64_t i : packed) {
      if (!dst_tensors[i].is_meta())
        unpackings.push_back(
            unpacking_of(kStartCopy, call, dsts[i], src_tensors[i], src_tensors[i]));
    }
    for (auto& [direction, share] : directions)
      shares.push_back(share_of(direction, std::move(share), entries, unpackings));
  });
  // Not the tensors: a count of their references can take Python's lock. And not the storages
  // alone, which give their memory up when they are resized or sent to another process.
  using Kept = std::pair<c10::Storage, std::shared_ptr<c10::DataPtr>>;
  auto kept = std::make_shared<std::vector<Kept>>();
  kept->reserve(2 * dst_tensors.size());
  for (const at::TensorList list : {dst_tensors, src_tensors}) {
    for (const Tensor& tensor : list)
      kept->emplace_back(tensor.storage(), keep_pageable_memory(tensor.storage()));
  }
  for (const Tensor& dst : dst_tensors) {
    if (!dst.is_inference()) dst.unsafeGetTensorImpl()->bump_version();
  }
  // After CUDA has added its own handlers, so that this one runs before them.
  static std::atomic<int> handlers;
  const int wanted = std::ranges::any_of(dst_tensors, &Tensor::is_cuda) ||
                             std::ranges::any_of(src_tensors, &Tensor::is_cuda)
                         ? 2
                         : 1;
  if ((handlers.fetch_or(wanted) & wanted) == 0) std::atexit([] { Background::shared().finish(); });
  return Background::shared().start(std::move(shares), kept, warn_of);
}

bool wait_for(Progress& progress, bool non_blocking, std::chrono::milliseconds patience) {
  if (!progress.reaches(non_blocking ? Stage::Issued : Stage::Finished, patience)) return false;
  for ([[maybe_unused]] const SharedFence& end : progress.ends()) {
#ifdef BLIT_WITH_CUDA
    const auto& event = static_cast<const ShareEnd&>(*end);
    if (event.has_passed_without_fault()) continue;
    for (const int device : {event.direction.first, event.direction.second}) {
      if (device != kHost) event.hold_up(current_stream(device));
    }
#endif
  }
  return true;
}

namespace {

// Python waits a moment at a time, to notice signals.
struct ScriptWork : torch::CustomClassHolder {
  std::shared_ptr<Progress> progress;

  ScriptWork(const std::vector<Tensor>& dsts, const std::vector<Tensor>& srcs,
             const std::vector<int64_t>& packed)
      : progress(start_copy(dsts, srcs, packed)) {}
  bool wait(bool non_blocking, int64_t milliseconds) const {
    return wait_for(*progress, non_blocking, std::chrono::milliseconds(milliseconds));
  }
  bool is_completed() const { return progress->reaches(Stage::Finished); }
};

TORCH_LIBRARY_FRAGMENT(blit, m) {
  m.class_<ScriptWork>("_Work")
      .def(torch::init<std::vector<Tensor>, std::vector<Tensor>, std::vector<int64_t>>())
      .def("wait", &ScriptWork::wait)
      .def("is_completed", &ScriptWork::is_completed);
  m.def("_finish_copies() -> ()", [] { Background::shared().finish(); });
}

}  // namespace
}  // namespace blit::ops

namespace torch_blit {

Work start_copy(at::TensorList dsts, at::TensorList srcs) {
  return Work(blit::ops::start_copy(dsts, srcs));
}

// These two do not wait for the memory to be let go of. That may need Python's lock, which the
// caller may hold.
void Work::wait(bool non_blocking) const {
  while (!progress_->reaches(blit::Progress::Stage::Issued, std::chrono::hours(1))) {
  }
  for (const blit::SharedFence& end : progress_->ends()) {
    if (!non_blocking) end->wait();
  }
  blit::ops::wait_for(*progress_, /*non_blocking=*/true, {});
}

bool Work::is_completed() const { return progress_->has_ended(); }

}  // namespace torch_blit
