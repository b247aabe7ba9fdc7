// What copy_ and _foreach_copy_ share.
#pragma once

#include <c10/util/FunctionRef.h>

#include "ops/drop_in/gain.h"
#include "ops/drop_in/likeness.h"
#include "ops/drop_in/outcome.h"
#include "ops/runtime/call.h"

namespace blit::drop_in {

std::optional<Reason> obstacle_to_copy(const at::Tensor& dst, const at::Tensor& src);

// A CPU takes part in its cast, in PyTorch if not here.
bool may_cast_on_cpu(const at::Tensor& dst, const at::Tensor& src);

Pair pair_of(const at::Tensor& dst, const at::Tensor& src);

bool may_overlap(const Pair& pair);

// PyTorch leaves a non_blocking copy of pinned memory to the stream only where one DMA does it.
// Otherwise the CPU may read or write the tensor at the call, and programs come to rely on that.
bool orders_alike(Site dst, Site src, bool non_blocking, bool is_one_dma);

// PyTorch returns from an upload of pageable memory with nearly all of it done, even under
// non_blocking, and programs come to rely on that too. So ours waits.
bool uploads_pageable(Site dst, Site src);

// Whether PyTorch might queue such an upload behind other work, and not wait.
bool wait_may_lose(const at::Tensor& dst, int64_t bytes);

// Runs `serve(call)`. Between host and GPU, graphs and the debugging of waits stay PyTorch's.
Outcome with_call(const at::Tensor& dst, const at::Tensor& src,
                  c10::function_ref<Outcome(ops::Call&)> serve);

}  // namespace blit::drop_in
