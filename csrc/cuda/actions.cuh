// What a kernel does to the elements that its walk brings. An action has:
//   kDst, kSrc  The element widths. kSrc is 0 if it reads nothing.
//   prepare()   Called by every thread of the block, after its loads have started.
//   convert(out, in), or generate(out, position) where position(vector, lane) is row-major.
//   look_up()   Only with kLooksUp, to know where vectors go. See Lookups.
// Dtypes of one width share a kernel. Their switch is uniform and runs once for all of a thread's
// elements, so each pair of dtypes gets straight-line code of its own.
#pragma once

#include <optional>

#include "csrc/core/arithmetic.h"
#include "csrc/cuda/vector.cuh"

namespace blit::cuda {

template <int Width, int Lanes, int Count, class Function>
BLIT_DEVICE void for_each_lane(Vector<Width, Lanes> (&out)[Count], const Function& function) {
  BLIT_UNROLL
  for (int k = 0; k < Count; ++k) {
    Vector<Width, Lanes> vector;
    BLIT_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) vector.put(lane, function(k, lane));
    out[k] = vector;
  }
}

template <int Width, int Lanes, int Count>
BLIT_DEVICE void flip_signs(Vector<Width, Lanes> (&packs)[Count], const SignFlip& flip) {
  if (flip.active()) for_each_lane(packs, [&](int k, int lane) { return flip(packs[k][lane]); });
}

// What an action has looked up about a thread's vectors, which for most is nothing. A kernel calls
// start() before it needs the data, so that these loads are in flight beside it. It may call it
// again for vectors that have each `moved` so many bytes on.
template <class Action, int Lanes, int Count, class = void>
struct Lookups {
  BLIT_DEVICE void start(const Action& /*action*/, const Place (&/*places*/)[Count],
                         std::optional<uint32_t> /*moved*/ = {}) {}

  BLIT_DEVICE void convert(const Action& action, Vector<Action::kDst, Lanes> (&out)[Count],
                           Vector<Action::kSrc, Lanes> (&in)[Count]) const {
    action.convert(out, in);
  }
};

template <class Action, int Lanes, int Count>
struct Lookups<Action, Lanes, Count, std::enable_if_t<Action::kLooksUp>> {
  typename Action::template Lookup<Count> found{};

  BLIT_DEVICE void start(const Action& action, const Place (&places)[Count],
                         std::optional<uint32_t> moved = {}) {
    action.template look_up<Lanes>(found, places, moved);
  }

  BLIT_DEVICE void convert(const Action& action, Vector<Action::kDst, Lanes> (&out)[Count],
                           Vector<Action::kSrc, Lanes> (&in)[Count]) const {
    action.convert(out, in, found);
  }
};

template <int Width>
struct CopyBits {
  static constexpr int kDst = Width;
  static constexpr int kSrc = Width;

  BLIT_DEVICE void prepare() {}

  template <int Lanes, int Count>
  BLIT_DEVICE void convert(Vector<Width, Lanes> (&out)[Count],
                           Vector<Width, Lanes> (&in)[Count]) const {
    BLIT_UNROLL
    for (int k = 0; k < Count; ++k) out[k] = in[k];
  }
};

// A kernel that is given this also writes what the destination held to the source.
template <int Width>
struct SwapBits : CopyBits<Width> {
  SignFlip flip;  // Only the element kernel applies it: differing signs take no other walk.

  explicit SwapBits(const Plan& plan)
      : flip(CastFlips(plan.conversion.dst, plan.conversion.src).before) {}
};

template <class Action>
constexpr bool kIsSwap = false;
template <int Width>
constexpr bool kIsSwap<SwapBits<Width>> = true;

template <int DstWidth, int SrcWidth>
struct CastBase {
  static constexpr int kDst = DstWidth;
  static constexpr int kSrc = SrcWidth;
  DType to;
  DType from;
  CastFlips flips;

  explicit CastBase(const Plan& plan)
      : to(plan.conversion.dst.dtype),
        from(plan.conversion.src.dtype),
        flips(plan.conversion.dst, plan.conversion.src) {}
};

template <int DstWidth, int SrcWidth>
struct Cast : CastBase<DstWidth, SrcWidth> {
  using CastBase<DstWidth, SrcWidth>::CastBase;

  BLIT_DEVICE void prepare() {}

  template <int Lanes, int Count>
  BLIT_DEVICE void convert(Vector<DstWidth, Lanes> (&out)[Count],
                           Vector<SrcWidth, Lanes> (&in)[Count]) const {
    flip_signs(in, this->flips.before);
    visit_dtype<SrcWidth>(this->from, [&]<class From>(std::type_identity<From>) {
      visit_dtype<DstWidth>(this->to, [&]<class To>(std::type_identity<To>) {
        for_each_lane(out, [&](int k, int lane) {
          return bits_of(cast<To>(reinterpret<From>(in[k][lane])));
        });
      });
    });
    flip_signs(out, this->flips.after);
  }
};

// Byte to byte leaves too few instructions an element to compute the cast, so it is looked up.
template <>
struct Cast<1, 1> : CastBase<1, 1> {
  static constexpr unsigned kEntries = 256;
  using CastBase::CastBase;

  static BLIT_DEVICE uint8_t* table() {
    __shared__ uint8_t entries[kEntries];
    return entries;
  }

  BLIT_DEVICE void prepare() {
    BLIT_NO_UNROLL
    for (unsigned byte = threadIdx.x; byte < kEntries; byte += blockDim.x) {
      const Bits128 bits = cast_bits<1, 1>(to, from, {flips.before(static_cast<uint8_t>(byte)), 0});
      table()[byte] = flips.after(static_cast<uint8_t>(bits.low));
    }
    __syncthreads();
  }

  template <int Lanes, int Count>
  BLIT_DEVICE void convert(Vector<1, Lanes> (&out)[Count], Vector<1, Lanes> (&in)[Count]) const {
    for_each_lane(out, [&](int k, int lane) { return table()[in[k][lane]]; });
  }
};

// What Fill, Add and Sequence share: an operand that may have to be read on the device.
template <Action kAction, int Width>
struct WithOperand {
  static constexpr int kDst = Width;
  Element element;
  SignFlip flip;
  Operand value;

  explicit WithOperand(const Plan& plan)
      : element(plan.conversion.dst), flip(plan.conversion.dst), value(plan.value) {}

  BLIT_DEVICE void prepare() {
    if (value.address == 0) return;
    constexpr int kOperandWidth = kAction == Action::Fill       ? Width
                                  : kAction == Action::Sequence ? 8
                                                                : kAnyWidth;
    value.bits = read_element<kOperandWidth>(value.address, value.element,
                                             operand_element(kAction, element));
  }
};

template <int Width>
struct Fill : WithOperand<Action::Fill, Width> {
  static constexpr int kSrc = 0;
  using WithOperand<Action::Fill, Width>::WithOperand;

  template <int Lanes, int Count, class Position>
  BLIT_DEVICE void generate(Vector<Width, Lanes> (&out)[Count],
                            const Position& /*position*/) const {
    for_each_lane(out, [&](int, int) { return reinterpret<Bits<Width>>(this->value.bits); });
  }
};

template <int Width>
struct Add : WithOperand<Action::Add, Width> {
  static constexpr int kSrc = Width;
  using WithOperand<Action::Add, Width>::WithOperand;

  template <int Lanes, int Count>
  BLIT_DEVICE void convert(Vector<Width, Lanes> (&out)[Count],
                           Vector<Width, Lanes> (&in)[Count]) const {
    flip_signs(in, this->flip);
    visit_dtype<Width>(this->element.dtype, [&]<class T>(std::type_identity<T>) {
      if constexpr (kCanAdd<T>) {
        for_each_lane(out, [&](int k, int lane) {
          return bits_of(add(reinterpret<T>(in[k][lane]), this->value.bits));
        });
      }
    });
    flip_signs(out, this->flip);
  }
};

template <int Width>
struct Sequence : WithOperand<Action::Sequence, Width> {
  static constexpr int kSrc = 0;
  uint64_t step;

  explicit Sequence(const Plan& plan)
      : WithOperand<Action::Sequence, Width>(plan), step(plan.step) {}

  template <int Lanes, int Count, class Position>
  BLIT_DEVICE void generate(Vector<Width, Lanes> (&out)[Count], const Position& position) const {
    visit_dtype<Width>(this->element.dtype, [&]<class T>(std::type_identity<T>) {
      if constexpr (kCanCount<T>) {
        for_each_lane(out, [&](int k, int lane) {
          return bits_of(sequence_term<T>(this->value.bits.low, step, position(k, lane)));
        });
      }
    });
    flip_signs(out, this->flip);
  }
};

// Calls `visitor` with the action of a Copy or Cast.
template <class Visitor>
void visit_transfer(const Plan& plan, const Visitor& visitor) {
  visit_width(plan.dst_width(), [&](auto dst) {
    constexpr int kDst = decltype(dst)::value;
    if (plan.action == Action::Copy) return visitor(CopyBits<kDst>{});
    visit_width(plan.src_width(),
                [&](auto src) { visitor(Cast<kDst, decltype(src)::value>(plan)); });
  });
}

template <class Visitor>
void visit_swap(const Plan& plan, const Visitor& visitor) {
  visit_width(plan.dst_width(),
              [&](auto width) { visitor(SwapBits<decltype(width)::value>(plan)); });
}

// Calls `visitor` with any action that a list can have.
template <class Visitor>
void visit_list_action(const Plan& plan, const Visitor& visitor) {
  if (plan.action == Action::Copy || plan.action == Action::Cast)
    return visit_transfer(plan, visitor);
  visit_width(plan.dst_width(), [&](auto width) {
    constexpr int kWidth = decltype(width)::value;
    plan.action == Action::Swap ? visitor(SwapBits<kWidth>(plan)) : visitor(Fill<kWidth>(plan));
  });
}

// Calls `visitor` with the action of a Fill, Add or Sequence.
template <class Visitor>
void visit_update(const Plan& plan, const Visitor& visitor) {
  visit_width(plan.dst_width(), [&](auto dst) {
    constexpr int kDst = decltype(dst)::value;
    if (plan.action == Action::Fill) return visitor(Fill<kDst>(plan));
    if (plan.action == Action::Add) return visitor(Add<kDst>(plan));
    if constexpr (kDst < kMaxWidth) visitor(Sequence<kDst>(plan));
  });
}

}  // namespace blit::cuda
