// The casts that models run, in small kernels of their own. Cast converts one element at a time,
// behind a switch that jumps about in 100 KB of code, which shows in a kernel of a few
// microseconds.
#pragma once

#include "csrc/cuda/actions.cuh"
#include "csrc/cuda/floats.cuh"

namespace blit::cuda {

constexpr bool is_model_float(DType dtype) {
  return dtype == DType::Float || dtype == DType::BFloat16 || dtype == DType::Half ||
         dtype == DType::Float8_e4m3fn;
}

inline bool is_quick_cast(const Conversion& conversion) {
  const DType to = conversion.dst.dtype;
  const DType from = conversion.src.dtype;
  return conversion == Conversion{{to}, {from}} && is_model_float(to) &&
         (is_model_float(from) || from == DType::Byte) && width_of(to) != width_of(from);
}

// For a Conversion that is nothing but its two dtypes.
template <int DstWidth, int SrcWidth>
struct QuickCast : CastBase<DstWidth, SrcWidth> {
  using CastBase<DstWidth, SrcWidth>::CastBase;

  BLIT_DEVICE void prepare() {}

  template <int Lanes, int Count>
  BLIT_DEVICE void convert(Vector<DstWidth, Lanes> (&out)[Count],
                           Vector<SrcWidth, Lanes> (&in)[Count]) const {
    if constexpr (SrcWidth == 1) {
      if (this->from == DType::Byte) return convert_from<uint8_t>(out, in);
    }
    visit_float<SrcWidth>(
        this->from, [&]<class From>(std::type_identity<From>) { convert_from<From>(out, in); });
  }

 private:
  template <int Width, class Visitor>
  static BLIT_DEVICE void visit_float(DType dtype, const Visitor& visitor) {
    if constexpr (Width == 2) {
      if (dtype == DType::Half) return visitor(std::type_identity<c10::Half>{});
    }
    visitor(std::type_identity<UsualFloat<Width>>{});
  }

  template <class From, int Lanes, int Count>
  BLIT_DEVICE void convert_from(Vector<DstWidth, Lanes> (&out)[Count],
                                const Vector<SrcWidth, Lanes> (&in)[Count]) const {
    visit_float<DstWidth>(this->to, [&]<class To>(std::type_identity<To>) {
      BLIT_UNROLL
      for (int k = 0; k < Count; ++k) {
        float values[Lanes];
        BLIT_UNROLL
        for (int lane = 0; lane < Lanes; ++lane) values[lane] = lane_as_float<From>(in[k], lane);
        out[k] = nearest_vector<To>(values, {});  // For these dtypes it is the plain cast.
      }
    });
  }
};

// As visit_transfer(), for the walks that small tensors take.
template <class Visitor>
void visit_quick_transfer(const Plan& plan, const Visitor& visitor) {
  if (!is_quick_cast(plan.conversion)) return visit_transfer(plan, visitor);
  visit_scalable_width(plan.dst_width(), [&](auto dst) {
    constexpr int kDst = decltype(dst)::value;
    visit_scalable_width(plan.src_width(), [&](auto src) {
      constexpr int kSrc = decltype(src)::value;
      if constexpr (kDst != kSrc) visitor(QuickCast<kDst, kSrc>(plan));
    });
  });
}

}  // namespace blit::cuda
