// The scales or shifts of a thread's vectors, found from where those go in the destination.
//
// Nearly always one factor serves all lanes of a vector, and it is loaded while the data is still
// on its way. So are two scales across the end of a block. Otherwise, as for a column's scale, each
// lane gets its own.
//
// Nothing here knows which lanes exist. The others may have any offset, even one before the first
// element, and load something from among the factors.
#pragma once

#include <optional>

#include "csrc/core/indexer.h"
#include "csrc/cuda/floats.cuh"

namespace blit::cuda {

BLIT_DEVICE bool is_before_the_first(uint32_t offset) { return static_cast<int>(offset) < 0; }

template <int Lanes>
BLIT_DEVICE int lanes_before_the_first(uint32_t vector) {
  return is_before_the_first(vector) ? static_cast<int>(min(-vector, uint32_t{Lanes})) : 0;
}

// It leaves bits, since making them numbers would wait for them.
template <int Count>
BLIT_DEVICE void load_factors(const Factor& factor, const uint32_t (&offsets)[Count],
                              uint32_t (&bits)[Count]) {
  const auto load = [&]<int Width>(Vector<Width, 1> like) {
    BLIT_UNROLL
    for (int i = 0; i < Count; ++i) bits[i] = like.load(factor.address + offsets[i]).words[0];
  };
  if (factor.dtype == DType::Float) return load(Vector<4, 1>{});
  factor.dtype == DType::Float8_e8m0fnu ? load(Vector<1, 1>{}) : load(Vector<2, 1>{});
}

// From a factor's own bits to those of a float32.
template <int Count>
BLIT_DEVICE void widen_factors(const Factor& factor, uint32_t (&bits)[Count]) {
  const auto from = [&]<class T>(std::type_identity<T>) {
    BLIT_UNROLL
    for (uint32_t& each : bits) each = bits_of(cast<float>(reinterpret<T>(each)));
  };
  if (factor.dtype == DType::Float) return;
  if (factor.dtype == DType::BFloat16) return from(std::type_identity<c10::BFloat16>{});
  if (factor.dtype == DType::Half) return from(std::type_identity<c10::Half>{});
  from(std::type_identity<c10::Float8_e8m0fnu>{});
}

// Adjoining factors of float32. Only a vector that does not exist may have a misaligned offset.
template <int Lanes>
BLIT_DEVICE void load_line(const Factor& factor, uint32_t offset, float (&numbers)[Lanes]) {
  const auto line = Vector<4, Lanes>::load(factor.address + (int64_t{offset} & -kVectorBytes));
  BLIT_UNROLL
  for (int lane = 0; lane < Lanes; ++lane) numbers[lane] = reinterpret<float>(line[lane]);
}

template <int Count>
struct FoundFactors {
  uint32_t offsets[Count] = {};  // Of each vector's lane 0, in bytes.
  uint32_t run = UINT32_MAX;     // They are right for at least so many elements from there,
  bool serve = true;             // and for all lanes.
  // Else two may: these from each vector's cut on.
  bool have_one_cut = false;
  uint32_t later[Count] = {};
  uint32_t cuts[Count] = {};
};

template <int Count>
struct EarlyFactors {
  uint32_t bits[Count];  // Unless they are loaded, their offsets instead.
  uint32_t later[Count];
  uint32_t cuts[Count];
  bool serve;
  bool have_one_cut;

  BLIT_DEVICE void start(const Factor& factor, const FoundFactors<Count>& found) {
    serve = found.serve;
    have_one_cut = found.have_one_cut;
    if (have_one_cut) load_factors(factor, found.later, later);
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) cuts[k] = found.cuts[k];
    if ((serve || have_one_cut) && factor.address != 0)
      return load_factors(factor, found.offsets, bits);
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) bits[k] = serve ? bits_of(factor.value) : found.offsets[k];
  }

  BLIT_DEVICE void finish(const Factor& factor) {
    if (serve || have_one_cut) widen_factors(factor, bits);
    if (have_one_cut) widen_factors(factor, later);
  }

  template <int Lanes>
  BLIT_DEVICE void spread(int k, float (&numbers)[Lanes]) const {
    BLIT_UNROLL
    for (uint32_t lane = 0; lane < Lanes; ++lane)
      numbers[lane] = reinterpret<float>(lane < cuts[k] ? bits[k] : later[k]);
  }
};

// Where the scales or the shifts lie.
class FactorMap {
 public:
  FactorMap(const Formula& formula, const Factor& factor, Indexer::Step step)
      : indexer_(formula, step),
        last_(formula.reach(step)),
        step_(static_cast<uint32_t>(indexer_.linear_step())),
        has_lines_(factor.dtype == DType::Float && step_ == sizeof(float) &&
                   factor.address % kVectorBytes == 0) {}

  bool is_constant() const { return indexer_.is_constant(); }

  // Whether every aligned vector has one factor, or a line of them.
  bool is_even(int lanes) const {
    return (step_ == 0 || has_lines_) &&
           indexer_.keeps_together(lanes, step_ == 0 ? 1 : kVectorBytes);
  }

  // The run is for vectors that will move on by `step` elements at a time.
  template <int Lanes, bool IsEven, int Count>
  BLIT_DEVICE FoundFactors<Count> find(const uint32_t (&vectors)[Count],
                                       std::optional<uint32_t> step) const {
    FoundFactors<Count> result;
    if (indexer_.is_constant()) return result;
    result.serve = Lanes == 1 || step_ == 0;
    if (step_ != 0) result.run = 0;
    if (!IsEven && !result.serve) return result;
    uint32_t offsets[Count];
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) offsets[k] = vectors[k];
    Indexer::Found<uint32_t> found[Count];
    indexer_.find(offsets, found);
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      result.offsets[k] = min(found[k].sum, last_ - (Lanes - 1) * step_);
      result.run = min(result.run, is_before_the_first(vectors[k]) ? 0 : found[k].run);
    }
    if (IsEven && step && indexer_.moves_across(*step)) {
      result.run = UINT32_MAX;
      BLIT_UNROLL
      for (const uint32_t vector : vectors)
        result.run = min(result.run, is_before_the_first(vector) ? 0 : indexer_.run_across(vector));
    }
    if (IsEven || Lanes == 1) return result;
    result.serve = result.run >= Lanes;
    if (result.serve || step) return result;  // A kernel that loops has no registers for two.
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      result.cuts[k] = min(found[k].run, uint32_t{Lanes});
      offsets[k] = vectors[k] + result.cuts[k];
    }
    indexer_.find(offsets, found);
    result.have_one_cut = true;
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      result.later[k] = min(found[k].sum, last_);
      result.have_one_cut &=
          !is_before_the_first(vectors[k]) && found[k].run >= Lanes - result.cuts[k];
    }
    return result;
  }

  template <int Lanes>
  BLIT_DEVICE void load_each(const Factor& factor, uint32_t vector, float (&numbers)[Lanes]) const {
    if (indexer_.cycle() != 0 && indexer_.cycle() <= kChannels && !is_before_the_first(vector))
      return load_channels(factor, vector, numbers);
    uint32_t offsets[Lanes] = {};
    BLIT_NO_UNROLL
    for (int lane = lanes_before_the_first<Lanes>(vector); lane < Lanes;) {
      const auto [sum, run] = indexer_.find<uint32_t>(vector + lane);
      uint32_t offset = min(sum, last_);
      if (has_lines_ && lane == 0 && run >= Lanes && offset % kVectorBytes == 0 &&
          last_ - offset >= (Lanes - 1) * sizeof(float))
        return load_line(factor, offset, numbers);
      BLIT_UNROLL
      for (int i = 0; i < Lanes; ++i) {
        if (i < lane) continue;
        offsets[i] = offset;
        offset = after(offset);
      }
      lane += indexer_.cycle() != 0 ? Lanes : static_cast<int>(min(max(run, 1U), uint32_t{Lanes}));
    }
    uint32_t bits[Lanes];
    load_factors(factor, offsets, bits);
    widen_factors(factor, bits);
    BLIT_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) numbers[lane] = reinterpret<float>(bits[lane]);
  }

 private:
  static constexpr int kChannels = 4;

  BLIT_DEVICE uint32_t after(uint32_t offset) const {
    return last_ - offset < step_ ? 0 : offset + step_;
  }

  // Those of interleaved pixels, which repeat within a vector.
  template <int Lanes>
  BLIT_DEVICE void load_channels(const Factor& factor, uint32_t vector,
                                 float (&numbers)[Lanes]) const {
    uint32_t offsets[kChannels] = {indexer_.place_in_cycle(vector) * step_};
    BLIT_UNROLL
    for (int i = 1; i < kChannels; ++i) offsets[i] = after(offsets[i - 1]);
    uint32_t bits[kChannels];
    load_factors(factor, offsets, bits);
    widen_factors(factor, bits);
    BLIT_UNROLL
    for (int lane = 0; lane < Lanes; ++lane)
      numbers[lane] =
          reinterpret<float>(indexer_.cycle() == 3 ? bits[lane % 3] : bits[lane % kChannels]);
  }

  Indexer indexer_;
  uint32_t last_;  // The last factor's offset.
  uint32_t step_;
  bool has_lines_;
};

}  // namespace blit::cuda
