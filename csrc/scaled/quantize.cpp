#include "csrc/scaled/quantize.h"

#include "csrc/cpu/cursor.h"
#include "csrc/cuda/kernels.h"
#include "csrc/scaled/convert.h"

namespace blit {
namespace {

void copy(Executor& executor, const Side& dst, const Side& src) {
  const Layout to = dst.layout();
  executor.copy({dst.site.device}, {to, src.layout(), to.count()});
}

void issue(Executor& executor, Queue queue, Reduction reduction) {
  sort_and_merge(reduction.axes, &JointAxis::src_stride);
  if (reduction.axes.empty()) reduction.axes.push_back({1, 0, reduction.element.width()});
  const int64_t count = count_of(reduction.axes);
  const int64_t most = executor.limits().plan.max_count;
  for (int64_t begin = 0; begin < count; begin += most) {
    for_each_box(reduction.axes, begin, std::min(begin + most, count), [&](const Box& box) {
      const cpu::Cursor first(reduction.axes, reduction.scales, reduction.src, box.position);
      const Reduction piece{first.dst(), first.src(), reduction.element,
                            axes_of(box, reduction.axes), reduction.rule};
      Job job = gpu_job("reduce", 1, [&](const auto& launcher) { cuda::run(piece, launcher); });
      job.on_host = [piece](cpu::ParallelFor threads) { cpu::run(piece, threads); };
      executor.runtime().run(queue, job);
    });
  }
}

// Each axis becomes one inside the blocks and one across them. A ragged last block goes separately.
void reduce(Executor& executor, const Quantizing& work, const Side& scales, Reduction reduction,
            int axis = 0) {
  if (axis == work.src.axes.size()) return issue(executor, {scales.site.device}, reduction);
  const int64_t size = work.src.axes[axis].size;
  const int64_t stride = work.src.axes[axis].stride;
  const int64_t extent = work.extents[axis];
  const int64_t scale_stride = scales.axes[axis].stride;
  const auto with_blocks = [&](int64_t first, int64_t blocks, int64_t length) {
    Reduction part = reduction;
    part.scales += first * scale_stride;
    part.src += first * extent * stride;
    if (length > 1 && stride != 0) part.axes.push_back({length, 0, stride});
    if (blocks > 1) part.axes.push_back({blocks, scale_stride, extent * stride});
    reduce(executor, work, scales, part, axis + 1);
  };
  with_blocks(0, size / extent, extent);
  if (size % extent != 0) with_blocks(size / extent, 1, size % extent);
}

void in_two_passes(Executor& executor, const Quantizing& work) {
  const int device = work.dst.site.device;
  const Element plain{DType::Float};
  const bool in_place = work.scale.element == plain && work.scale.is_aligned();
  const Side scales = in_place ? work.scale : scratch_like(executor, work.scale, device, plain);
  executor.update({device}, {Action::Fill, scales.layout(), {{0, 0}, 0, plain}});
  reduce(executor, work, scales, {scales.data, work.src.data, work.src.element, {}, work.rule()});
  if (!in_place) copy(executor, work.scale, scales);

  Converting codes(work.dst, work.src);
  for (int i = 0; i < work.extents.size(); ++i) codes.placements[i].extent = work.extents[i];
  codes.operands.scale = scales;
  Terms terms;
  terms.divide = true;
  terms.ceiling = work.ceiling();
  convert(executor, codes, terms);
}

}  // namespace

CodeCeiling Quantizing::ceiling() const {
  const Rounding values = Rounding::of(src.element.dtype);
  const Rounding codes = Rounding::of(dst.element.dtype);
  if (values.saturates) return {};
  const double overflow = values.top + std::ldexp(0.5, std::ilogb(values.top) - values.mantissa);
  const auto largest_scale = reinterpret<float>(rule()(bits_of(values.top)));
  const uint32_t last_place = 1U << (Rounding::kFloatMantissa - codes.mantissa);
  float code = codes.top;
  while (scaled(code, largest_scale, false) >= overflow)
    code = codes.is_whole() ? code - 1 : reinterpret<float>(bits_of(code) - last_place);
  return code == codes.top ? CodeCeiling{} : CodeCeiling{largest_scale, code};
}

void quantize(Executor& executor, Quantizing work) {
  const int device = work.dst.site.device;
  if (work.src.may_overlap(work.dst) || work.src.may_overlap(work.scale) ||
      (work.twin && work.src.may_overlap(*work.twin))) {
    executor.runtime().announce("temporary");
    work.src = set_aside(executor, work.src, device, work.src.element);
  }
  executor.runtime().announce(device == kHost ? "cpu" : "gpu");
  const std::optional<BlockQuantization> pass = device == kHost ? std::nullopt : as_one_pass(work);
  if (pass) {
    executor.runtime().run({device}, gpu_job("quantize", 1, [&](const auto& launcher) {
                             cuda::run(*pass, launcher);
                           }));
  } else {
    in_two_passes(executor, work);
  }
  if (work.twin && !(pass && pass->twin != 0)) copy(executor, *work.twin, work.dst);
}

}  // namespace blit
