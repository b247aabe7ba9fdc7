// start_copy as Python's classes use it.
#pragma once

#include <ATen/core/Tensor.h>

#include "csrc/host/background.h"

namespace blit::ops {

// The sources at the positions `packed` are the bytes of packed tensors.
std::shared_ptr<Progress> start_copy(at::TensorList dst_tensors, at::TensorList src_tensors,
                                     at::IntArrayRef packed = {});

// False if the time ran out first.
bool wait_for(Progress& progress, bool non_blocking, std::chrono::milliseconds patience);

}  // namespace blit::ops
