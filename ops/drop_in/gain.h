// Whether serving a call is quicker than PyTorch's own kernel. A tie is declined. The benchmark's
// `served` tables time calls on both sides of these rules.
#pragma once

#include <ATen/core/Tensor.h>

#include "csrc/routes/transfer.h"

namespace blit::drop_in {

// These come first, and cost a call next to nothing.
bool is_small(int64_t elements, bool on_cpu, int64_t parts = 1);
bool is_small_for_the_link(const at::Tensor& dst, const at::Tensor& src);
bool is_short_list(int64_t entries);
bool is_a_memcpy(const at::Tensor& dst, const at::Tensor& src);

// Lives while PyTorch does a copy_. To cast or gather the host's side of a transfer it uses its
// OpenMP threads, which then spin on the cores that ours would need. So its flat copy is left to it
// too.
class DeclinedCopy {
 public:
  DeclinedCopy(const at::Tensor& dst, const at::Tensor& src, bool non_blocking);
  DeclinedCopy(const DeclinedCopy&) = delete;
  DeclinedCopy& operator=(const DeclinedCopy&) = delete;
  ~DeclinedCopy();

 private:
  bool uses_openmp_;
};

bool copy_gains(const Transfer& transfer);
bool list_gains(at::TensorList dsts, at::TensorList srcs);
// Whether PyTorch might queue a pageable upload of this size behind other work, and not wait.
bool wait_may_lose(const at::Tensor& dst, int64_t bytes);

// A CPU result that is large and untouched is several times as quick to write on huge pages.
enum class Gain : uint8_t { Never, InNewMemory, Always };

// `row` counts the elements of the axis that is joined or shifted, with all inside it in memory.
Gain cat_gain(const at::Tensor& first, int64_t longest_row);
Gain roll_gain(const at::Tensor& src, int64_t shifted_axes, int64_t row);
Gain flip_gain(const at::Tensor& src, const Layout& flipped);

}  // namespace blit::drop_in
