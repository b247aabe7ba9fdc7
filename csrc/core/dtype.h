// The element types, and how to go from a run-time dtype to a C++ type.
#pragma once

#include <cstdint>
#include <type_traits>

#include "csrc/core/portable.h"

// One line a dtype: PyTorch's ScalarType, its name in Python, its width, and its C++ type, which
// numbers.h supplies.
#define BLIT_DTYPES(X)                                           \
  X(Bool, "bool", 1, Boolean)                                    \
  X(Byte, "uint8", 1, uint8_t)                                   \
  X(Char, "int8", 1, int8_t)                                     \
  X(Short, "int16", 2, int16_t)                                  \
  X(UInt16, "uint16", 2, uint16_t)                               \
  X(Int, "int32", 4, int32_t)                                    \
  X(UInt32, "uint32", 4, uint32_t)                               \
  X(Long, "int64", 8, int64_t)                                   \
  X(UInt64, "uint64", 8, uint64_t)                               \
  X(Float8_e4m3fn, "float8_e4m3fn", 1, c10::Float8_e4m3fn)       \
  X(Float8_e4m3fnuz, "float8_e4m3fnuz", 1, c10::Float8_e4m3fnuz) \
  X(Float8_e5m2, "float8_e5m2", 1, c10::Float8_e5m2)             \
  X(Float8_e5m2fnuz, "float8_e5m2fnuz", 1, c10::Float8_e5m2fnuz) \
  X(Float8_e8m0fnu, "float8_e8m0fnu", 1, c10::Float8_e8m0fnu)    \
  X(Half, "float16", 2, c10::Half)                               \
  X(BFloat16, "bfloat16", 2, c10::BFloat16)                      \
  X(Float, "float32", 4, float)                                  \
  X(Double, "float64", 8, double)                                \
  X(ComplexHalf, "complex32", 4, Complex<c10::Half>)             \
  X(ComplexFloat, "complex64", 8, Complex<float>)                \
  X(ComplexDouble, "complex128", 16, Complex<double>)

namespace blit {

enum class DType : uint8_t {
#define BLIT_ENUMERATOR(id, name, width, type) id,
  BLIT_DTYPES(BLIT_ENUMERATOR)
#undef BLIT_ENUMERATOR
};

constexpr int kMaxWidth = 16;

constexpr int width_of(DType dtype) {
  switch (dtype) {
#define BLIT_CASE(id, name, width, type) \
  case DType::id: return width;
    BLIT_DTYPES(BLIT_CASE)  // NOLINT(bugprone-branch-clone)
#undef BLIT_CASE
  }
  return 0;
}

constexpr const char* name_of(DType dtype) {
  switch (dtype) {
#define BLIT_CASE(id, name, width, type) \
  case DType::id: return name;
    BLIT_DTYPES(BLIT_CASE)
#undef BLIT_CASE
  }
  return "";
}

constexpr bool is_integer(DType dtype) { return dtype >= DType::Byte && dtype <= DType::UInt64; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::ComplexHalf; }

constexpr bool has_unsigned_zero(DType dtype) {
  return dtype == DType::Float8_e4m3fnuz || dtype == DType::Float8_e5m2fnuz;
}

// The dtype that stands for uninterpreted data of a width.
constexpr DType raw_dtype(int width) {
  switch (width) {
    case 1: return DType::Byte;
    case 2: return DType::UInt16;
    case 4: return DType::UInt32;
    case 8: return DType::UInt64;
    default: return DType::ComplexDouble;
  }
}

// How stored bits become a logical value: PyTorch conjugates and negates views lazily.
struct Element {
  DType dtype = DType::Byte;
  bool conj = false;
  bool neg = false;

  constexpr int width() const { return width_of(dtype); }
  constexpr bool operator==(const Element&) const = default;
};

// Calls `visitor(std::integral_constant<int, width>)`.
template <class Visitor>
void visit_width(int width, Visitor&& visitor) {
  switch (width) {
    case 1: return visitor(std::integral_constant<int, 1>{});
    case 2: return visitor(std::integral_constant<int, 2>{});
    case 4: return visitor(std::integral_constant<int, 4>{});
    case 8: return visitor(std::integral_constant<int, 8>{});
    default: return visitor(std::integral_constant<int, 16>{});
  }
}

}  // namespace blit
