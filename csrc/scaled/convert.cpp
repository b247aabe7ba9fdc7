#include "csrc/scaled/convert.h"

#include "csrc/core/arithmetic.h"
#include "csrc/core/indexer.h"
#include "csrc/routes/transfer.h"
#include "csrc/scaled/four_bit.h"

namespace blit {
namespace {

// Reads a single element of the host into `value`. Otherwise returns the address of elements that
// are aligned, of no sign, and on `device`.
template <class T>
Address settle_one(Executor& executor, int device, std::optional<Side>& side, T& value,
                   bool is_written) {
  const Element wanted{std::is_same_v<T, float> ? DType::Float : DType::Long};
  if (side->site.on_host() && side->is_single()) {
    value = reinterpret<T>(read_element(side->data, side->element, wanted));
    side.reset();
    return 0;
  }
  // The kernels would all grow if they knew e4m3 factors.
  if (side->site.device != device || side->element.neg || !side->is_aligned() || is_written ||
      side->element.dtype == DType::Float8_e4m3fn)
    side = set_aside(executor, *side, device, wanted);
  return side->data;
}

Formula formula_of(const Converting& work, const Terms& terms) {
  Formula formula{terms, work.position, {}};
  const std::optional<Side>& scale = work.operands.scale;
  const std::optional<Side>& shift = work.operands.shift;
  if (scale) formula.terms.scale.address = scale->data;
  if (shift) formula.terms.shift.address = shift->data;
  for (int i = 0; i < work.dst.axes.size(); ++i) {
    const auto [size, stride] = work.dst.axes[i];
    const auto [position_step, extent, phase] = work.placements[i];
    const auto step_of = [&](const std::optional<Side>& side) {
      return side && !side->is_single() ? side->axes[i].stride : 0;
    };
    if (size == 1) continue;
    formula.axes.push_back({size, stride / work.dst.element.width(),
                            terms.draws.wanted ? position_step : 0, extent, phase, step_of(scale),
                            step_of(shift)});
  }
  std::ranges::sort(formula.axes, {}, &FormulaAxis::dst_step);
  return formula;
}

// The step of an axis to cut in two, or 0 if an Indexer can follow these as they are. An axis whose
// steps fall between those of another takes many cuts, but no common layout has one.
int64_t step_to_cut(const Formula& formula, int64_t most) {
  int64_t span = 1;
  for (const FormulaAxis& axis : formula.axes) {
    if (axis.dst_step < span) return axis.dst_step;
    span += (axis.size - 1) * axis.dst_step;
  }
  for (const auto step : {&FormulaAxis::scale_step, &FormulaAxis::shift_step}) {
    const auto reach = [&](const FormulaAxis& axis) { return axis.reach(step); };
    if (formula.reach(step) >= most * int64_t{sizeof(float)})
      return std::ranges::max(formula.axes, {}, reach).dst_step;
  }
  return span > most || !Indexer::can_index(formula) ? formula.axes.back().dst_step : 0;
}

void run_in_pieces(Executor& executor, const Converting& work, const Terms& terms) {
  const auto formula = std::make_shared<const Formula>(formula_of(work, terms));
  const int64_t step = step_to_cut(*formula, executor.limits().plan.max_count);
  if (step == 0) {
    const Layout dst = work.dst.layout();
    return run_transfer(executor, {{dst, work.src.layout(), dst.count(), formula},
                                   work.dst.site,
                                   work.src.site,
                                   work.non_blocking});
  }
  const Axis* const found = std::ranges::find_if(work.dst.axes, [&](const Axis& axis) {
    return axis.size > 1 && axis.stride == step * work.dst.element.width();
  });
  const auto axis = static_cast<int>(found - work.dst.axes.begin());
  const int64_t cut = halfway(found->size);
  run_in_pieces(executor, narrowed(work, axis, 0, cut), terms);
  run_in_pieces(executor, narrowed(work, axis, cut, found->size - cut), terms);
}

// In scratch, as float32.
Side product_of(Executor& executor, const Side& scale, const Factor& global, int device) {
  const Element element{DType::Float};
  const Side widened = set_aside(executor, scale, device, element);
  Side product = scratch_like(executor, scale, device, element);
  const Axis flat{widened.layout().span().bytes() / element.width(), element.width()};
  convert(executor,
          {{product.data, element, product.site, {flat}},
           {widened.data, element, product.site, {flat}}},
          {.scale = global, .draws = {}});
  executor.runtime().release(widened.data);
  return product;
}

}  // namespace

Factor Operands::settle_global_scale(Executor& executor, int device, const IsWritten& is_written) {
  Factor global{1.0F};
  if (global_scale)
    global.address =
        settle_one(executor, device, global_scale, global.value, is_written(*global_scale));
  global_scale.reset();
  return global;
}

Terms Operands::settle(Executor& executor, int device, const IsWritten& is_written) {
  Terms terms;
  if (!scale) std::swap(scale, global_scale);
  terms.divide = divide && scale;
  if (global_scale) {
    scale = product_of(executor, *scale, settle_global_scale(executor, device, is_written), device);
    scale_is_scratch = true;
  }
  if (scale && scale_is_scratch) terms.scale.address = scale->data;
  for (const auto& [side, factor] : {std::pair{&scale, &terms.scale}, {&shift, &terms.shift}}) {
    if (!*side || factor->address != 0) continue;
    factor->address = settle_one(executor, device, *side, factor->value, is_written(**side));
    if (*side) factor->dtype = (*side)->element.dtype;
  }
  terms.draws.wanted = seed.has_value();
  if (seed)
    terms.draws.seed_address =
        settle_one(executor, device, seed, terms.draws.seed, is_written(*seed));
  return terms;
}

Converting::Converting(const Side& dst, const Side& src) : dst(dst), src(src) {
  int64_t step = 1;
  for (const Axis& axis : dst.value_axes()) {
    placements.push_back({step});
    step *= axis.size;
  }
}

Converting narrowed(Converting work, int axis, int64_t start, int64_t size) {
  work.dst.narrow(axis, start, size);
  work.src.narrow(axis, start, size);
  Placement& placement = work.placements[axis];
  work.position += start * placement.position_step;
  const int64_t first_block = (placement.phase + start) / placement.extent;
  placement.phase = (placement.phase + start) % placement.extent;
  for (std::optional<Side>* factor : {&work.operands.scale, &work.operands.shift}) {
    if (*factor && !(*factor)->is_single())
      (*factor)->narrow(axis, first_block, (placement.phase + size - 1) / placement.extent + 1);
  }
  return work;
}

void convert(Executor& executor, Converting work) {
  if (work.dst.has_pairs || work.src.has_pairs) return convert_four_bits(executor, work);
  check_capture(executor, work.dst.site, work.src.site, work.non_blocking);
  const Terms terms = work.operands.settle(
      executor, work.device(), [&](const Side& side) { return side.may_overlap(work.dst); });
  convert(executor, work, terms);
}

void convert(Executor& executor, Converting work, Terms terms) {
  terms.draws.entry = work.entry;
  const bool overlaps = work.src.may_overlap(work.dst);
  if (overlaps) {
    executor.runtime().announce("temporary");
    work.src = set_aside(executor, work.src, work.device(), work.src.element);
  }
  run_in_pieces(executor, work, terms);
  if (overlaps) executor.runtime().release(work.src.data);
}

}  // namespace blit
