// The casts that models run, in small kernels of their own. Cast converts one element at a time,
// behind a switch that jumps about in 100 KB of code, which shows in a kernel of a few
// microseconds.
#pragma once

#include "csrc/cuda/actions.cuh"
#include "csrc/cuda/floats.cuh"

namespace blit::cuda {

constexpr bool is_everyday_float(DType dtype) {
  return dtype == DType::Float || dtype == DType::BFloat16 || dtype == DType::Half ||
         dtype == DType::Float8_e4m3fn;
}

inline bool is_everyday_cast(const Conversion& conversion) {
  const auto [to, from] = std::pair(conversion.dst, conversion.src);
  return is_everyday_float(to.dtype) &&
         (is_everyday_float(from.dtype) || from.dtype == DType::Byte) &&
         to.width() != from.width() && !to.neg && !from.neg;
}

template <int DstWidth, int SrcWidth>
struct EverydayCast {
  static constexpr int kDst = DstWidth;
  static constexpr int kSrc = SrcWidth;
  DType to;
  DType from;

  BLIT_DEVICE void prepare() {}

  template <int Lanes, int Count>
  BLIT_DEVICE void convert(Vector<DstWidth, Lanes> (&out)[Count],
                           Vector<SrcWidth, Lanes> (&in)[Count]) const {
    if constexpr (SrcWidth == 1) {
      if (from == DType::Byte) return convert_from<uint8_t>(out, in);
    }
    visit_float<SrcWidth>(
        from, [&]<class From>(std::type_identity<From>) { convert_from<From>(out, in); });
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
    visit_float<DstWidth>(to, [&]<class To>(std::type_identity<To>) {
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
  const Conversion& conversion = plan.conversion;
  if (!is_everyday_cast(conversion)) return visit_transfer(plan, visitor);
  visit_scalable_width(plan.dst_width(), [&](auto dst) {
    constexpr int kDst = decltype(dst)::value;
    visit_scalable_width(plan.src_width(), [&](auto src) {
      constexpr int kSrc = decltype(src)::value;
      if constexpr (kDst != kSrc)
        visitor(EverydayCast<kDst, kSrc>{conversion.dst.dtype, conversion.src.dtype});
    });
  });
}

}  // namespace blit::cuda
