#include "csrc/cpu/scalar_casts.h"

namespace blit::cpu {
namespace {

template <class To, class From>
void cast_each(Address dst, Address src, const JointAxis& along) {
  const auto [count, dst_stride, src_stride] = along;
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i, dst += dst_stride, src += src_stride) {
    store_unaligned(dst, static_cast<To>(load_unaligned<From>(src)));
  }
}

template <class To, class From>
constexpr ScalarCast loop_for() {
  constexpr bool kSaturates = std::is_integral_v<To> && std::is_floating_point_v<From>;
  if constexpr (kSaturates || std::is_same_v<To, From>) {
    return nullptr;
  } else {
    return cast_each<To, From>;
  }
}

template <class To>
ScalarCast loop_to(DType from) {
  switch (from) {
    case DType::Byte: return loop_for<To, uint8_t>();
    case DType::Char: return loop_for<To, int8_t>();
    case DType::Short: return loop_for<To, int16_t>();
    case DType::Int: return loop_for<To, int32_t>();
    case DType::Long: return loop_for<To, int64_t>();
    case DType::Float: return loop_for<To, float>();
    case DType::Double: return loop_for<To, double>();
    default: return nullptr;
  }
}

}  // namespace

ScalarCast find_scalar_cast(Element to, Element from) {
  if (to.neg || from.neg) return nullptr;
  switch (to.dtype) {
    case DType::Byte:
    case DType::Char: return loop_to<uint8_t>(from.dtype);
    case DType::Short: return loop_to<int16_t>(from.dtype);
    case DType::Int: return loop_to<int32_t>(from.dtype);
    case DType::Long: return loop_to<int64_t>(from.dtype);
    case DType::Float: return loop_to<float>(from.dtype);
    case DType::Double: return loop_to<double>(from.dtype);
    default: return nullptr;
  }
}

}  // namespace blit::cpu
