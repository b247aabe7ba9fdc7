#include "ops/runtime/host_runtime.h"

#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <exception>

#include "csrc/cpu/kernels.h"
#include "csrc/host/first_touch.h"
#include "csrc/host/transfer_threads.h"

namespace blit::ops {
namespace {

// Not at::parallel_for, which is inline: it would run on this compiler's OpenMP runtime, and only
// PyTorch's own obeys set_num_threads().
void parallel_for(int64_t count, int64_t grain, const cpu::RangeBody& body) {
  struct Loop {
    const cpu::RangeBody& body;
    std::atomic_flag failed{};
    std::exception_ptr error{};  // It cannot cross a C interface by itself.
  } loop{body};
  const auto run_range = [](int64_t begin, int64_t end, void* context) {
    Loop& shared = *static_cast<Loop*>(context);
    try {
      shared.body(begin, end);
    } catch (...) {
      if (!shared.failed.test_and_set()) shared.error = std::current_exception();
    }
  };
  TORCH_CHECK(torch_parallel_for(0, count, grain, run_range, &loop) == AOTI_TORCH_SUCCESS,
              "blit: PyTorch could not run a loop on its threads");
  if (loop.error) std::rethrow_exception(loop.error);
}

void on_transfer_threads(int64_t count, int64_t grain, const cpu::RangeBody& body) {
  constexpr int64_t kFiner = 4;  // A kernel's grain pays for waking a thread, and these are awake.
  TransferThreads::shared().parallel_for(count, ceil_div(grain, kFiner), body);
}

// As many at a time as OpenMP would run.
void without_openmp(int64_t count, int64_t grain, const cpu::RangeBody& body) {
  const int64_t threads = at::in_parallel_region() ? 1 : at::get_num_threads();
  if (threads == 1 || count <= grain) return body(0, count);
  TransferThreads::shared().parallel_for(count, std::max(grain, count / threads), body);
}

Span dst_span(const Plan& plan) {
  Span span{plan.dst, plan.dst + plan.dst_width()};
  for (const JointAxis& axis : plan.axes) span.end += (axis.size - 1) * axis.dst_stride;
  return span;
}

[[noreturn]] void no_gpu() { throw std::logic_error("blit: a GPU step in a build without CUDA"); }

}  // namespace

cpu::ParallelFor HostRuntime::threads_for(Queue queue) const {
  if (queue.role != StreamRole::Current || in_background_) return on_transfer_threads;
  return stand_in_ && !stand_in_->may_use_openmp ? without_openmp : parallel_for;
}

void HostRuntime::run(Queue queue, const Plan& plan, bool streaming) {
  if (!queue.on_host()) no_gpu();
  cpu::Stores stores = streaming ? cpu::Stores::Streaming : cpu::Stores::ByWorkSize;
  if (queue.role == StreamRole::Current && plan.walk != Walk::Reshape &&
      prepare_new_memory(dst_span(plan), plan.count * plan.dst_width()))
    stores = cpu::Stores::Cached;
  cpu::run(plan, threads_for(queue), stores);
}

void HostRuntime::run(Queue queue, const Job& job) {
  if (!queue.on_host()) no_gpu();
  job.on_host(threads_for(queue));
}

TransferThreads* HostRuntime::transfer_threads() { return &TransferThreads::shared(); }

Address HostRuntime::allocate(Site site, int64_t bytes) {
  if (site.memory != Memory::Pageable) no_gpu();
  return keep(c10::GetCPUAllocator()->allocate(bytes));
}

void HostRuntime::release(Address scratch) {
  std::erase_if(scratch_,
                [&](const c10::DataPtr& kept) { return address_of(kept.get()) == scratch; });
}

Address HostRuntime::keep(c10::DataPtr scratch) {
  return address_of(scratch_.emplace_back(std::move(scratch)).get());
}

void HostRuntime::transfer(Queue /*queue*/, const Dma& /*dma*/) { no_gpu(); }
void HostRuntime::write(Queue /*queue*/, Address /*dst*/, Address /*src*/, int64_t /*bytes*/) {
  no_gpu();
}
void HostRuntime::record(Queue /*queue*/, int /*event_id*/) { no_gpu(); }
void HostRuntime::wait(Queue /*queue*/, Event /*event*/) { no_gpu(); }
void HostRuntime::synchronize(Queue /*queue*/) { no_gpu(); }
PeerAccess HostRuntime::peer_access(int /*device*/, int /*other*/) { no_gpu(); }
bool HostRuntime::reaches(int /*device*/, Address /*address*/) { no_gpu(); }
bool HostRuntime::can_spare_a_kernel(int /*device*/) { no_gpu(); }
bool HostRuntime::capturing(int /*device*/) { no_gpu(); }
bool HostRuntime::reads_pageable_memory(int /*device*/) { no_gpu(); }
Site HostRuntime::use_host_memory(const c10::Storage& /*storage*/, Span /*span*/, int /*device*/) {
  no_gpu();
}

}  // namespace blit::ops
