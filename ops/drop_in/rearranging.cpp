#include "ops/drop_in/rearranging.h"

#include "csrc/host/first_touch.h"
#include "csrc/host/huge_pages.h"

namespace blit::drop_in {

using at::Tensor;

Gain rearranging_gain(const Tensor& src, Gain on_cpu) {
  if (src.is_cuda() || serves_without_gain()) return Gain::Always;
  return has_cpu_vectors() ? on_cpu : Gain::Never;
}

void add_part(Parts& parts, const View& dst, const View& src) {
  parts.add(Pair{dst.layout(), src.layout(), c10::multiply_integers(dst.sizes)});
}

// Only the allocation shows whether its memory is new, so a result may be made and dropped.
Outcome build(Gain gain, ops::StandIn how, int64_t bytes, c10::function_ref<Tensor()> allocate,
              c10::function_ref<void(Executor&, Queue, const View&)> write) {
  if (gain == Gain::Never || (gain == Gain::InNewMemory && bytes < kMinHugePageSpanBytes))
    return Reason::NoGain;
  const Tensor result = allocate();
  const View whole(result);
  const Span span{whole.data, whole.data + bytes};
  const bool has_huge_pages = result.is_cpu() && is_new_memory(span) && prefer_huge_pages(span);
  if (gain == Gain::InNewMemory && !has_huge_pages) return Reason::NoGain;
  ops::Call::stand_in("served", how, [&](ops::Call& call) {
    write(call.executor(), {ops::device_number(result)}, whole);
  });
  return {result.is_cpu() ? Route::Cpu : Route::Gpu, bytes, result};
}

Outcome build(Gain gain, ops::StandIn how, int64_t bytes, c10::function_ref<Tensor()> allocate,
              c10::function_ref<void(Parts&, const View&)> add_parts) {
  return build(gain, how, bytes, allocate, [&](Executor& executor, Queue queue, const View& whole) {
    Parts parts(executor, queue);
    add_parts(parts, whole);
    parts.flush();
  });
}

std::optional<Reason> obstacle_to_rearranging(const Tensor& src) {
  if (!is_ordinary(src)) return Reason::UnusualTensor;
  if (is_small(src.numel(), src.is_cpu())) return Reason::Small;
  if (!every_kernel_takes(src.scalar_type())) return Reason::Dtype;
  if (src.dim() == 0 || src.dim() > kMaxAxes) return Reason::Arguments;
  return std::nullopt;
}

int64_t row_along(int64_t axis, at::IntArrayRef sizes, at::MemoryFormat format) {
  const int64_t row = c10::multiply_integers(sizes.slice(axis));
  if (format == at::MemoryFormat::Contiguous || axis == 0) return row;
  return axis == 1 ? sizes[1] : row * sizes[1];
}

}  // namespace blit::drop_in
