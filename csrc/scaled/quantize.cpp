#include "csrc/scaled/quantize.h"

#include "csrc/cpu/cursor.h"
#include "csrc/cpu/four_bit.h"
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

void find_scales(Executor& executor, const Quantizing& work, const Side& scales, ScaleRule rule) {
  executor.update({scales.site.device},
                  {Action::Fill, scales.layout(), {{0, 0}, 0, scales.element}});
  reduce(executor, work, scales, {scales.data, work.src.data, work.src.element, {}, rule});
}

void write_codes(Executor& executor, const Quantizing& work, const Side& divisors,
                 CodeCeiling ceiling) {
  Converting codes(work.dst, work.src);
  for (int i = 0; i < work.extents.size(); ++i) codes.placements[i].extent = work.extents[i];
  codes.operands.scale = divisors;
  codes.operands.divide = true;
  codes.operands.scale_is_scratch = true;
  if (work.dst.has_pairs) return convert(executor, codes);
  Terms terms;
  terms.divide = true;
  terms.ceiling = ceiling;
  convert(executor, codes, terms);
}

void in_two_passes(Executor& executor, const Quantizing& work) {
  const Element plain{DType::Float};
  const bool in_place = work.scale.element == plain && work.scale.is_aligned();
  const Side scales =
      in_place ? work.scale : scratch_like(executor, work.scale, work.dst.site.device, plain);
  find_scales(executor, work, scales, work.rule());
  if (!in_place) copy(executor, work.scale, scales);
  write_codes(executor, work, scales, work.ceiling());
}

void by_choice_in_two_passes(Executor& executor, const Quantizing& work, const Factor& global) {
  const int device = work.dst.site.device;
  const Side divisors = scratch_like(executor, work.scale, device, {DType::Float});
  const Side scales = scratch_like(executor, work.scale, device, {DType::Float});
  find_scales(executor, work, divisors, {1, false});
  const ScaleChoosing choosing{divisors.data, scales.data, scales.layout().count(), work.choice(),
                               global};
  Job job =
      gpu_job("choose scales", 1, [&](const auto& launcher) { cuda::run(choosing, launcher); });
  job.on_host = [choosing](cpu::ParallelFor threads) { cpu::run(choosing, threads); };
  executor.runtime().run({device}, job);
  copy(executor, work.scale, scales);
  write_codes(executor, work, divisors, {});
}

// MXFP4 and NVFP4 from dense floats.
bool is_one_four_bit_pass(const Quantizing& work) {
  const auto is_dense = [](const Side& side) {
    return side.layout().is_contiguous() && side.data % kMaxWidth == 0 && !side.element.neg;
  };
  const Rounding values = Rounding::of(work.src.element.dtype);
  const int64_t extent = work.dst.has_pairs ? work.extents[0] : 0;
  return !work.dst.site.on_host() && (extent == 16 || extent == 32) &&
         work.src.axes[0].size % extent == 0 && !values.saturates && is_dense(work.src) &&
         is_dense(work.dst) && std::ranges::count(work.extents, 1) == work.extents.size() - 1;
}

void in_one_four_bit_pass(Executor& executor, const Quantizing& work, const Factor& global) {
  const int device = work.dst.site.device;
  const Element element{work.scale.element.dtype};
  const bool in_place =
      work.scale.layout().is_contiguous() && work.scale.is_aligned() && !work.scale.element.neg;
  const Side scales = in_place ? work.scale : scratch_like(executor, work.scale, device, element);
  const int64_t count = work.src.layout().count();
  const int64_t extent = work.extents[0];
  const int64_t most = round_up(executor.limits().plan.max_count, extent);
  for (int64_t done = 0; done < count; done += most) {
    const FourBitRun run{.encodes = true,
                         .codes = work.dst.data + done / 2,
                         .values = work.src.data + done * work.src.element.width(),
                         .dtype = work.src.element.dtype,
                         .count = std::min(most, count - done),
                         .scale = {0, scales.data + done / extent * element.width(), element.dtype},
                         .global_scale = global,
                         .extent = extent};
    executor.runtime().run({device}, gpu_job("quantize", 1, [&](const auto& launcher) {
                             cuda::run(run, work.choice(), launcher);
                           }));
  }
  if (!in_place) copy(executor, work.scale, scales);
}

void by_choice(Executor& executor, const Quantizing& work) {
  Operands operands;
  operands.global_scale = work.global_scale;
  const Factor global = operands.settle_global_scale(
      executor, work.dst.site.device,
      [&](const Side& side) { return side.may_overlap(work.dst) || side.may_overlap(work.scale); });
  is_one_four_bit_pass(work) ? in_one_four_bit_pass(executor, work, global)
                             : by_choice_in_two_passes(executor, work, global);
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
  const std::optional<BlockQuantization> pass =
      device == kHost || work.needs_a_choice() ? std::nullopt : as_one_pass(work);
  if (work.needs_a_choice()) {
    by_choice(executor, work);
  } else if (pass) {
    executor.runtime().run({device}, gpu_job("quantize", 1, [&](const auto& launcher) {
                             cuda::run(*pass, launcher);
                           }));
  } else {
    in_two_passes(executor, work);
  }
  if (work.twin && !(pass && pass->twin != 0)) copy(executor, *work.twin, work.dst);
}

}  // namespace blit
