#include "csrc/cpu/evaluator.h"

#include <numeric>

#include "csrc/core/cast.h"
#include "csrc/cpu/buffer.h"

namespace blit::cpu {
namespace {

void limit(float* quotients, const float* scales, int64_t count, CodeCeiling ceiling) {
  int found = 0;  // Hardly ever, so the search is a loop of its own, which vectorises.
  for (int64_t i = 0; i < count; ++i) found |= scales[i] == ceiling.scale ? 1 : 0;
  for (int64_t i = 0; found != 0 && i < count; ++i) {
    if (scales[i] == ceiling.scale) quotients[i] = ceiling.limited(quotients[i]);
  }
}

}  // namespace

Evaluator::Factors::Factors(const Formula& formula, const Factor& factor, Indexer::Step step,
                            const Loops& loops)
    : factor_(factor), indexer_(formula, step), to_float_(loops, {DType::Float}, {factor.dtype}) {
  const int64_t period = indexer_.period();
  if (period == 1) {
    std::fill_n(repeated_, kPiece, read(0));
    period_ = 1;
    return;
  }
  // An offset in a gap of the destination has no factor.
  int64_t dense = 1;
  for (const FormulaAxis& axis : formula.axes) dense *= axis.dst_step == dense ? axis.size : 1;
  if (period == 0 || period > std::min(dense, kMaxPeriod)) return;
  at({0, 1, period}, repeated_);
  for (int64_t i = period; i < kPiece + period; ++i) repeated_[i] = repeated_[i - period];
  period_ = period;
}

float Evaluator::Factors::read(int64_t offset) const {
  const Address address = factor_.address + offset;
  if (factor_.address == 0) return factor_.value;
  switch (factor_.dtype) {
    case DType::Half: return load_unaligned<c10::Half>(address);
    case DType::BFloat16: return load_unaligned<c10::BFloat16>(address);
    case DType::Float8_e8m0fnu: return load_unaligned<c10::Float8_e8m0fnu>(address);
    default: return load_unaligned<float>(address);
  }
}

const float* Evaluator::Factors::at(const Offsets& offsets, float* room) const {
  if (period_ == 1) return repeated_;
  if (period_ != 0 && offsets.step == 1) return repeated_ + offsets.first % period_;
  for (int64_t done = 0; done < offsets.count;) {
    const auto [offset, run] = indexer_.find(offsets.first + done * offsets.step);
    const int64_t most = offsets.step == 1 ? offsets.count - done : 1;
    const int64_t now = std::min<int64_t>(run, most);
    const int64_t step = indexer_.linear_step();
    if (step == 0) {
      std::fill_n(room + done, now, read(offset));
    } else if (step == width_of(factor_.dtype) && now >= kBundle) {
      to_float_(address_of(room + done), factor_.address + offset, now);
    } else {
      for (int64_t i = 0; i < now; ++i) room[done + i] = read(offset + i * step);
    }
    done += now;
  }
  return room;
}

Evaluator::Evaluator(const Plan& plan, const Loops& loops)
    : plan_(plan),
      formula_(*plan.formula),
      loops_(loops),
      decode_(loops, {DType::Float}, plan.conversion.src),
      encode_(loops, plan.conversion.dst, {DType::Float}),
      rounding_(Rounding::of(plan.conversion.dst.dtype)),
      scales_(formula_, formula_.terms.scale, &FormulaAxis::scale_step, loops),
      shifts_(formula_, formula_.terms.shift, &FormulaAxis::shift_step, loops),
      positions_(formula_, &FormulaAxis::position_step) {}

const uint16_t* Evaluator::draw(const Offsets& offsets, uint16_t* room) const {
  const Draws& draws = formula_.terms.draws;
  if (!draws.wanted || !rounding_.loses_digits()) return nullptr;
  // A stretch of consecutive positions takes consecutive draws, from one group after another.
  struct Stretch {
    int32_t first_draw;
    int32_t count;
  } stretches[kPiece];
  uint64_t groups[kPiece];
  Stretch* last = stretches;
  int64_t group_count = 0;
  for (int64_t done = 0; done < offsets.count; done += last++->count) {
    const auto found = positions_.find(offsets.first + done * offsets.step);
    const bool consecutive = offsets.step == 1 && positions_.linear_step() == 1;
    const int64_t now = consecutive ? std::min<int64_t>(found.run, offsets.count - done) : 1;
    const int64_t position = formula_.position + found.sum;
    const int64_t skipped = position % kDrawsPerGroup;
    *last = {static_cast<int32_t>(group_count * kDrawsPerGroup + skipped),
             static_cast<int32_t>(now)};
    const int64_t needed = ceil_div<int64_t>(skipped + now, kDrawsPerGroup);
    std::iota(groups + group_count, groups + group_count + needed, position / kDrawsPerGroup);
    group_count += needed;
  }
  PhiloxWords words[kPiece];
  const uint64_t seed =
      draws.seed_address != 0 ? load_unaligned<uint64_t>(draws.seed_address) : draws.seed;
  loops_.draw_groups(words, groups, group_count, draws.entry, seed);
  uint16_t* next = room;
  for (const Stretch* stretch = stretches; stretch != last; next += stretch++->count) {
    const Address first = address_of(words) + stretch->first_draw * int64_t{sizeof(uint16_t)};
    if (stretch->count == 1) {
      *next = load_unaligned<uint16_t>(first);
    } else {
      memcpy(next, pointer_at(first), stretch->count * sizeof(uint16_t));
    }
  }
  return room;
}

void Evaluator::operator()(Address dst, Address src, const JointAxis& line,
                           const Hints& hints) const {
  const int64_t dst_width = plan_.dst_width();
  const int64_t src_width = plan_.src_width();
  const bool scatters = line.dst_stride != dst_width;
  alignas(kLineBytes) float values[kPiece];
  alignas(kLineBytes) float scales[kPiece];
  alignas(kLineBytes) float shifts[kPiece];
  alignas(kLineBytes) uint16_t draws[kPiece];
  Buffer<kPiece * sizeof(float)> packed;
  Offsets offsets{static_cast<uint32_t>((dst - plan_.formula_origin) / dst_width),
                  static_cast<uint32_t>(line.dst_stride / dst_width), 0};
  for (int64_t left = line.size; left > 0; left -= offsets.count) {
    // Pieces end on cache lines, for streaming.
    const int64_t now =
        left <= kPiece ? left : kPiece - (scatters ? 0 : dst % kLineBytes / dst_width);
    offsets.count = now;
    const float* from = values;
    if (line.src_stride == src_width && decode_.keeps_bits() && src % src_width == 0) {
      from = pointer_at<float>(src);
      if (hints.ahead != 0) prefetch_runs(src + hints.ahead, now * src_width, 1, 0);
    } else if (line.src_stride == src_width) {
      decode_(address_of(values), src, now, {false, hints.ahead});
    } else {
      loops_.copy_cells(packed.address(), src, {now, src_width, src_width, line.src_stride});
      decode_(address_of(values), packed.address(), now);
    }
    const float* own_scales = scales_.at(offsets, scales);
    loops_.scale_and_shift(values, from, own_scales, shifts_.at(offsets, shifts), now,
                           formula_.terms.divide);
    if (formula_.terms.ceiling.exists()) limit(values, own_scales, now, formula_.terms.ceiling);
    loops_.round_values(values, draw(offsets, draws), now, rounding_);
    if (scatters) {
      encode_(packed.address(), address_of(values), now);
      loops_.copy_cells(dst, packed.address(), {now, dst_width, line.dst_stride, dst_width});
    } else {
      encode_(dst, address_of(values), now, {hints.stream, 0, hints.dst_ahead});
    }
    dst += now * line.dst_stride;
    src += now * line.src_stride;
    offsets.first += now * offsets.step;
  }
}

}  // namespace blit::cpu
