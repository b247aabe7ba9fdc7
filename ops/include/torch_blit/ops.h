// torch-blit's operators for C++. They go through PyTorch's dispatcher, so autograd, tracing and
// the profiler see them. Bad input throws c10::Error before anything is written.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>

#define TORCH_BLIT_API __attribute__((visibility("default")))

namespace blit {
class Progress;
}  // namespace blit

namespace torch_blit {

// Broadcasts `src`, between any two dtypes, layouts and devices.
TORCH_BLIT_API void copy_(const at::Tensor& dst, const at::Tensor& src, bool non_blocking = false,
                          const std::optional<at::Tensor>& staging = std::nullopt);

// Copies the first `count` elements of `src` (default: all) in row-major order.
TORCH_BLIT_API void copy_flat_(const at::Tensor& dst, const at::Tensor& src,
                               const std::optional<at::Tensor>& staging = std::nullopt,
                               std::optional<c10::SymInt> count = std::nullopt,
                               bool non_blocking = false);

// Copies a tile: the upper-left corner of a 2-D side, the first elements of a 1-D one.
TORCH_BLIT_API void copy_tile_(const at::Tensor& dst, const at::Tensor& src, c10::SymInt rows,
                               c10::SymInt cols,
                               const std::optional<at::Tensor>& staging = std::nullopt,
                               bool non_blocking = false);

// A raw transfer by the driver, between dense tensors of one dtype.
TORCH_BLIT_API void peer_copy_(const at::Tensor& dst, const at::Tensor& src,
                               bool non_blocking = false);

// Tensor::to that always copies. A CPU result of a `non_blocking` download is pinned.
TORCH_BLIT_API at::Tensor to_copy(const at::Tensor& src,
                                  std::optional<at::Device> device = std::nullopt,
                                  std::optional<at::ScalarType> dtype = std::nullopt,
                                  bool non_blocking = false,
                                  std::optional<at::MemoryFormat> memory_format = std::nullopt,
                                  bool pin_memory = false);

// Exchanges the elements of two tensors of one dtype, in row-major order.
TORCH_BLIT_API void swap_(const at::Tensor& a, const at::Tensor& b, bool non_blocking = false);

// In these three, a tensor operand has one element. On the GPU it is read there, with no wait.
TORCH_BLIT_API void fill_(const at::Tensor& dst, const at::Scalar& value);
TORCH_BLIT_API void fill_(const at::Tensor& dst, const at::Tensor& value);
TORCH_BLIT_API void add_(const at::Tensor& dst, const at::Scalar& value);
TORCH_BLIT_API void add_(const at::Tensor& dst, const at::Tensor& value);
// Sets element `i`, in row-major order, to `start + i * step`.
TORCH_BLIT_API void sequence_(const at::Tensor& dst, const at::Scalar& start = 0,
                              const at::Scalar& step = 1);
TORCH_BLIT_API void sequence_(const at::Tensor& dst, const at::Tensor& start,
                              const at::Scalar& step = 1);

// Sets the element at row-major position `keys[i]` to `values[i]`. The last of equal keys wins.
TORCH_BLIT_API void set_sparse_(const at::Tensor& dst, const at::Tensor& keys,
                                const at::Tensor& values, bool skip_invalid = false);

// These give the result of the loop over the list, in few launches.
TORCH_BLIT_API void foreach_copy_(at::TensorList dsts, at::TensorList srcs,
                                  bool non_blocking = false);
TORCH_BLIT_API void foreach_fill_(at::TensorList dsts, const at::Scalar& value);

// Swaps each pair. A pair that is listed twice is swapped once.
TORCH_BLIT_API void foreach_swap_(at::TensorList a, at::TensorList b, bool non_blocking = false);

// Copies `srcs[k].select(dim, src_index[i])` onto `dsts[k].select(dim, dst_index[i])`.
TORCH_BLIT_API void copy_blocks_(at::TensorList dsts, at::TensorList srcs,
                                 const at::Tensor& dst_index, const at::Tensor& src_index,
                                 int64_t dim, bool cast = false, bool non_blocking = false,
                                 bool skip_invalid = false);

// dst = round(src * scale + shift), or with `divide` src / scale. The factors broadcast, or have an
// element for each `block` along the last axes. With a `seed`, one int64, rounding is stochastic.
// `global_scale` multiplies each scale. Either side may be float4, with half as long a last axis.
TORCH_BLIT_API void convert_(const at::Tensor& dst, const at::Tensor& src,
                             const std::optional<at::Tensor>& scale = std::nullopt,
                             const std::optional<at::Tensor>& shift = std::nullopt,
                             const std::optional<at::Tensor>& seed = std::nullopt,
                             at::IntArrayRef block = {}, bool divide = false,
                             bool non_blocking = false,
                             const std::optional<at::Tensor>& global_scale = std::nullopt);
TORCH_BLIT_API void foreach_convert_(at::TensorList dsts, at::TensorList srcs,
                                     const std::optional<at::Tensor>& scale = std::nullopt,
                                     const std::optional<at::Tensor>& seed = std::nullopt,
                                     bool non_blocking = false);

// Sets each block's `scale` from its largest magnitude, and `dst` and `twin` to src / scale.
TORCH_BLIT_API void quantize_(const at::Tensor& dst, const at::Tensor& scale, const at::Tensor& src,
                              const std::optional<at::Tensor>& twin, at::IntArrayRef block,
                              const std::optional<at::Tensor>& global_scale = std::nullopt);

// A copy in the background. It may be dropped at any time, and any thread may use it.
class TORCH_BLIT_API Work {
 public:
  explicit Work(std::shared_ptr<blit::Progress> progress) : progress_(std::move(progress)) {}

  // Afterwards the host and every stream may use both sides, or with `non_blocking` the current
  // stream. Throws the copy's failure.
  void wait(bool non_blocking = false) const;
  bool is_completed() const;

 private:
  std::shared_ptr<blit::Progress> progress_;
};

// foreach_copy_, after the work that the current stream holds and beside what is queued later. It
// is no operator, and refuses tensors that would record a gradient.
TORCH_BLIT_API Work start_copy(at::TensorList dsts, at::TensorList srcs);

// Serves ATen's own copy_, _foreach_copy_, cat, roll and flip where that is faster, in every
// thread. Results, errors and ordering stay ATen's.
TORCH_BLIT_API void enable();
TORCH_BLIT_API void disable();
TORCH_BLIT_API bool is_enabled();

}  // namespace torch_blit
