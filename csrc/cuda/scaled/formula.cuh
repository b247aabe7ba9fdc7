// The action of convert_. Its kernels are those of a cast, which also tell it where each vector
// goes. From that it finds the vector's scale, shift and draws.
#pragma once

#include "csrc/cuda/runs.cuh"
#include "csrc/cuda/scaled/draws.cuh"

namespace blit::cuda {

// For any layout.
struct Located {
  Address origin;
  int64_t position;
  bool shifts_lie_as_scales;
  FactorMap scales;
  FactorMap shifts;
  Indexer positions;

  explicit Located(const Plan& plan)
      : origin(plan.formula_origin),
        position(plan.formula->position),
        shifts_lie_as_scales(std::ranges::all_of(
            plan.formula->axes,
            [](const FormulaAxis& axis) { return axis.scale_step == axis.shift_step; })),
        scales(*plan.formula, plan.formula->terms.scale, &FormulaAxis::scale_step),
        shifts(*plan.formula, plan.formula->terms.shift, &FormulaAxis::shift_step),
        positions(*plan.formula, &FormulaAxis::position_step) {}

  BLIT_DEVICE Indexer::Found<uint64_t> position_of(uint32_t offset) const {
    const auto [sum, run] = positions.find<uint64_t>(offset);
    return {position + sum, positions.linear_step() == 1 ? max(run, 1U) : 1};
  }
};

// For the usual layouts, where no vector lies across two blocks or two groups of draws. The code
// for those that do takes many registers, so these have kernels of their own, with longer vectors.
struct Even : Located {
  explicit Even(const Located& located) : Located(located) {}

  static constexpr bool may_draw(int src_width, int lanes) {
    return src_width > 1 && src_width * lanes == 2 * kVectorBytes;
  }

  static bool suits(const Plan& plan, const Located& located, int lanes) {
    const Terms& terms = plan.formula->terms;
    const bool draws_whole_groups = may_draw(plan.src_width(), lanes) &&
                                    located.positions.is_identity() &&
                                    located.position % kDrawsPerGroup == 0;
    const bool is_constant = located.scales.is_constant() && located.shifts.is_constant();
    const bool is_aligned = located.origin % (int64_t{lanes} * plan.dst_width()) == 0;
    return (!terms.draws.wanted || (draws_whole_groups && is_aligned)) &&
           (is_constant || is_aligned) && located.scales.is_even(lanes) &&
           located.shifts.is_even(lanes);
  }
};

// For one of a list's contiguous entries, with one scale.
struct Contiguous {
  static constexpr int64_t position = 0;
  Address origin;

  static BLIT_DEVICE Indexer::Found<uint64_t> position_of(uint32_t offset) {
    return {offset, kDrawsPerGroup};
  }
};

template <int DstWidth, int SrcWidth, class Where>
struct Convert {
  static constexpr int kDst = DstWidth;
  static constexpr int kSrc = SrcWidth;
  static constexpr bool kLocated = std::is_base_of_v<Located, Where>;
  static constexpr bool kEven = std::is_same_v<Where, Even>;
  static constexpr bool kLooksUp = true;

  template <int Count>
  struct Lookup {
    uint32_t offsets[Count];  // Of lane 0 in the destination.
    EarlyFactors<Count> scales;
    EarlyFactors<Count> shifts;
    uint32_t run = 0;  // For so many elements from each lane 0 on, those stay the same.
  };

  DType to;
  DType from;
  bool has_shift;
  SignFlip flip_in;
  SignFlip flip_out;
  Rounding rounding;
  Terms terms;
  Where where;

  Convert(Conversion conversion, const Terms& terms, const Where& where)
      : to(conversion.dst.dtype),
        from(conversion.src.dtype),
        has_shift(terms.has_shift()),
        flip_in(conversion.src),
        flip_out(conversion.dst),
        rounding(Rounding::of(to)),
        terms(terms),
        where(where) {}

  BLIT_DEVICE void prepare() const {}

  template <int Lanes, int Count>
  BLIT_DEVICE void look_up(Lookup<Count>& lookup, const Place (&places)[Count],
                           std::optional<uint32_t> moved) const {
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k)
      lookup.offsets[k] = static_cast<uint64_t>(places[k].dst - where.origin) / kDst;
    const auto step = moved ? std::optional(*moved / kDst) : std::nullopt;
    if (step && lookup.run >= Lanes && *step <= lookup.run - Lanes) {
      lookup.run -= *step;
      return;
    }
    FoundFactors<Count> found;
    if constexpr (kLocated) found = where.scales.template find<Lanes, kEven>(lookup.offsets, step);
    lookup.scales.start(terms.scale, found);
    lookup.run = found.run;
    if constexpr (kLocated) {
      if (!has_shift) return;
      if (!where.shifts_lie_as_scales)
        found = where.shifts.template find<Lanes, kEven>(lookup.offsets, step);
      found.have_one_cut = false;  // Shifts are too rare to be worth the registers.
      lookup.shifts.start(terms.shift, found);
      lookup.run = min(lookup.run, found.run);
    }
  }

  template <int Lanes, int Count>
  BLIT_DEVICE void convert(Vector<kDst, Lanes> (&out)[Count], Vector<kSrc, Lanes> (&in)[Count],
                           Lookup<Count> lookup) const {
    // The planner keeps signs and unsigned zeros, which are rare, from the walks by vectors.
    constexpr bool kAnyDType = Lanes == 1 || !kLocated;
    if constexpr (Lanes == 1) flip_signs(in, flip_in);
    lookup.scales.finish(terms.scale);
    if (kLocated && has_shift) lookup.shifts.finish(terms.shift);
    constexpr bool kMayDraw = kDst < 4 && (!kEven || Even::may_draw(kSrc, Lanes));
    VectorDraws groups[Count];
    const bool in_groups = kEven || (!kLocated && where.origin % (kDrawsPerGroup * kDst) == 0);
    if (kMayDraw && terms.draws.wanted && in_groups && Lanes <= kDrawsPerGroup) {
      const Draws draws = with_seed_read(terms.draws);
      BLIT_UNROLL
      for (int k = 0; k < Count; ++k)
        groups[k] = group_at(draws, where.position + lookup.offsets[k]);
    }
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      float values[Lanes];
      decode(from, in[k], values);
      scale(values, lookup, k);
      if constexpr (kLocated) {
        if (has_shift) shift(values, lookup, k);
      }
      if constexpr (kMayDraw && Lanes > kDrawsPerGroup) {
        if (terms.draws.wanted) round_by_groups(values, where.position + lookup.offsets[k]);
      } else if constexpr (kMayDraw) {
        if (terms.draws.wanted) {
          if (!in_groups) groups[k] = draws_for<Lanes>(terms.draws, lookup.offsets[k], where);
          round_by_draws<kDst>(values, groups[k], to, rounding);
        }
      }
      out[k] = encode<kDst, kAnyDType>(to, rounding, values);
    }
    if constexpr (Lanes == 1) flip_signs(out, flip_out);
  }

 private:
  // One group at a time, which spares the registers of the casts that draw nothing.
  template <int Lanes>
  BLIT_DEVICE void round_by_groups(float (&values)[Lanes], uint64_t position) const {
    BLIT_UNROLL
    for (int first = 0; first < Lanes; first += kDrawsPerGroup) {
      const VectorDraws draws = group_at(with_seed_read(terms.draws), position + first);
      BLIT_UNROLL
      for (int i = 0; i < kDrawsPerGroup; ++i)
        values[first + i] = stochastic_in_floats(values[first + i], draws[i], rounding);
    }
  }

  // Sets each value to `combine(value, its own factor)`.
  template <int Lanes, class Combine>
  static BLIT_DEVICE void apply_each(float (&values)[Lanes], const float (&factors)[Lanes],
                                     const Combine& combine) {
    BLIT_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) values[lane] = combine(values[lane], factors[lane]);
  }

  template <int Lanes, int Count>
  BLIT_DEVICE void scale(float (&values)[Lanes], const Lookup<Count>& lookup, int k) const {
    const CodeCeiling ceiling = kDst == 1 ? terms.ceiling : CodeCeiling{};  // Codes are bytes.
    if constexpr (kLocated && Lanes > 1) {
      if (!lookup.scales.serve) {
        float own[Lanes];
        if (kEven) {
          load_line(terms.scale, lookup.scales.bits[k], own);
        } else if (lookup.scales.have_one_cut) {
          lookup.scales.spread(k, own);
        } else {
          where.scales.load_each(terms.scale, lookup.offsets[k], own);
        }
        if (terms.divide)
          return apply_each(values, own, [&](float a, float b) { return ceiling.quotient(a, b); });
        return apply_each(values, own, [](float a, float b) { return scaled(a, b, false); });
      }
    }
    const auto shared = reinterpret<float>(lookup.scales.bits[k]);
    if (kLocated && terms.divide)
      return divide(values, shared, kDst == 1 && Lanes > 1 && !has_shift && are_moderate(values),
                    ceiling);
    BLIT_UNROLL
    for (float& value : values) value = scaled(value, shared, false);
  }

  template <int Lanes, int Count>
  BLIT_DEVICE void shift(float (&values)[Lanes], const Lookup<Count>& lookup, int k) const {
    if constexpr (Lanes > 1) {
      if (!lookup.shifts.serve) {
        float own[Lanes];
        kEven ? load_line(terms.shift, lookup.shifts.bits[k], own)
              : where.shifts.load_each(terms.shift, lookup.offsets[k], own);
        return apply_each(values, own, [](float a, float b) { return shifted(a, b); });
      }
    }
    BLIT_UNROLL
    for (float& value : values) value = shifted(value, reinterpret<float>(lookup.shifts.bits[k]));
  }
};

// A vector has a lookup to repay, so it may take two loads. A group of draws has eight lanes.
constexpr int convert_lanes(int dst_width, int src_width, bool is_even) {
  if (dst_width == 4) return 4;
  return is_even && dst_width == 1 && src_width < 4 ? kVectorBytes : kDrawsPerGroup;
}

template <int DstWidth, int SrcWidth, class Where>
struct VectorShape<Convert<DstWidth, SrcWidth, Where>> {
  static constexpr int kLanes = convert_lanes(DstWidth, SrcWidth, std::is_same_v<Where, Even>);
  static constexpr int kVectors = SrcWidth < DstWidth && !std::is_same_v<Where, Located> ? 4 : 2;
};

// Calls `visitor` with the action.
template <class Where, class Visitor>
void visit_convert(Conversion conversion, const Terms& terms, const Where& where,
                   const Visitor& visitor) {
  visit_scalable_width(conversion.dst.width(), [&](auto dst) {
    constexpr int kDst = decltype(dst)::value;
    visit_scalable_width(conversion.src.width(), [&](auto src) {
      visitor(Convert<kDst, decltype(src)::value, Where>(conversion, terms, where));
    });
  });
}

// The same for a walk whose even vectors have so many lanes.
template <class Visitor>
void visit_convert(const Plan& plan, int lanes, const Visitor& visitor) {
  const Located located(plan);
  Even::suits(plan, located, lanes)
      ? visit_convert(plan.conversion, plan.formula->terms, Even(located), visitor)
      : visit_convert(plan.conversion, plan.formula->terms, located, visitor);
}

}  // namespace blit::cuda
