// From a linear index to addresses, with multiplications in place of divisions.
#pragma once

#include <stdexcept>

#include "csrc/core/divisor.h"
#include "csrc/core/plan.h"
#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/device.cuh"

namespace blit::cuda {

// It needs no remainders. An index moves by the first axis's stride, and each time that an axis
// wraps round, by what the next one adds beyond that. Multiplications bound the walks that use it,
// and those of 32 bits are three times as quick, so offsets have 64 only if they need them.
template <int Capacity>
class BasicIndexMap {
 public:
  BasicIndexMap() = default;
  BasicIndexMap(Place origin, const JointAxes& axes)
      : origin_(origin),
        last_(static_cast<uint32_t>(count_of(axes) - 1)),
        rank_(0),
        is_near_(is_near(axes)) {
    JointAxis inner{1, 0, 0};
    terms_[0] = {};
    for (const JointAxis& axis : axes) {
      if (axis.size == 1) continue;
      if (rank_ == Capacity)
        throw std::logic_error("blit: a plan was not split for 32-bit indices");
      terms_[rank_] = {axis.dst_stride - static_cast<uint64_t>(inner.size) * inner.dst_stride,
                       axis.src_stride - static_cast<uint64_t>(inner.size) * inner.src_stride,
                       rank_ == 0 ? Quotient() : Quotient(inner.size)};
      ++rank_;
      inner = axis;
    }
  }

  // Several indices at once share the loads of the axes. One past the end gets the last place.
  template <int Count>
  BLIT_DEVICE void locate(const uint32_t (&indices)[Count], Place (&places)[Count]) const {
    BLIT_UNROLL
    for (Place& place : places) place = origin_;
    if (rank_ == 0) return;
    is_near_ ? add_offsets<uint32_t>(indices, places) : add_offsets<uint64_t>(indices, places);
  }

  BLIT_DEVICE Place operator()(uint32_t index) const {
    Place places[1];
    locate({index}, places);
    return places[0];
  }

  BLIT_DEVICE Place origin() const { return origin_; }

  // From the origin. Those of the source are signed.
  template <class Offset, int Count>
  BLIT_DEVICE void find_offsets(const uint32_t (&indices)[Count], Offset (&dsts)[Count],
                                Offset (&srcs)[Count]) const {
    uint32_t times[Count];
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      times[k] = min(indices[k], last_);
      dsts[k] = times[k] * static_cast<Offset>(terms_[0].dst);
      srcs[k] = times[k] * static_cast<Offset>(terms_[0].src);
    }
    BLIT_NO_UNROLL
    for (int i = 1; i < rank_; ++i) {
      BLIT_UNROLL
      for (int k = 0; k < Count; ++k) {
        times[k] = terms_[i].wraps.of(times[k]);
        dsts[k] += times[k] * static_cast<Offset>(terms_[i].dst);
        srcs[k] += times[k] * static_cast<Offset>(terms_[i].src);
      }
    }
  }

 private:
  struct Term {
    uint64_t dst;
    uint64_t src;
    Quotient wraps;  // Of the axis before.
  };

  template <class Offset, int Count>
  BLIT_DEVICE void add_offsets(const uint32_t (&indices)[Count], Place (&places)[Count]) const {
    Offset dsts[Count];
    Offset srcs[Count];
    find_offsets(indices, dsts, srcs);
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      places[k].dst += static_cast<int64_t>(dsts[k]);
      places[k].src += static_cast<std::make_signed_t<Offset>>(srcs[k]);
    }
  }

  Place origin_;
  uint32_t last_;
  int16_t rank_;
  bool is_near_;
  Term terms_[Capacity];
};
using IndexMap = BasicIndexMap<30>;  // For any Plan, which has 2^30 elements at most.

// One layout at 64-bit positions, for the work that cannot be split into boxes.
class LayoutMap {
 public:
  explicit LayoutMap(const Layout& layout) : origin_(layout.data), rank_(layout.axes.size()) {
    if (rank_ > kCapacity) throw std::length_error("blit: too many axes");
    for (int i = 0; i < rank_; ++i) {
      axes_[i] = {layout.axes[i].stride, Divisor<uint64_t>(layout.axes[i].size)};
    }
  }

  BLIT_DEVICE Address operator()(uint64_t position) const {
    Address address = origin_;
    BLIT_NO_UNROLL
    for (int i = 0; i < rank_; ++i) {
      address += static_cast<int64_t>(axes_[i].size.split(position)) * axes_[i].stride;
    }
    return address;
  }

 private:
  static constexpr int kCapacity = 48;  // More would not fit in memory, at two elements an axis.

  struct MappedAxis {
    int64_t stride;
    Divisor<uint64_t> size;
  };

  Address origin_;
  int rank_;
  MappedAxis axes_[kCapacity];
};

inline JointAxes axes_between(const JointAxes& axes, int first, int last) {
  JointAxes result;
  for (int i = first; i < last; ++i) result.push_back(axes[i]);
  return result;
}

// Takes `wanted` steps or a few more of an axis, if its size has such a factor, or else all of it.
inline JointAxis take_part(JointAxes& axes, int index, int64_t wanted) {
  constexpr int64_t kMaxExcess = 8;
  const JointAxis axis = axes[index];
  for (int64_t part = wanted; part < std::min(axis.size, wanted * kMaxExcess); ++part) {
    if (axis.size % part != 0) continue;
    axes[index] = {axis.size / part, axis.dst_stride * part, axis.src_stride * part};
    return {part, axis.dst_stride, axis.src_stride};
  }
  return axes.take(index);
}

}  // namespace blit::cuda
