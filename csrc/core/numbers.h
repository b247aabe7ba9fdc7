// The C++ type behind each dtype.
#pragma once

#include <torch/headeronly/util/BFloat16.h>
#include <torch/headeronly/util/Float8_e4m3fn.h>
#include <torch/headeronly/util/Float8_e4m3fnuz.h>
#include <torch/headeronly/util/Float8_e5m2.h>
#include <torch/headeronly/util/Float8_e5m2fnuz.h>
#include <torch/headeronly/util/Float8_e8m0fnu.h>
#include <torch/headeronly/util/Half.h>

#include <type_traits>

#include "csrc/core/dtype.h"

namespace blit {

// Not `bool`: a tensor's bool may hold any byte, which C++ forbids.
struct Boolean {
  uint8_t byte;
};

template <class T>
struct Complex {
  using Part = T;
  T real;
  T imag;
};

template <class T>
constexpr bool kIsComplex = false;
template <class T>
constexpr bool kIsComplex<Complex<T>> = true;

constexpr int kAnyWidth = 0;

// Calls `visitor(std::type_identity<T>)` for the dtype's type. A Width compiles in only the types
// that are so wide, which lets one kernel serve them all behind a uniform branch.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <int Width = kAnyWidth, class Visitor>
BLIT_INLINE void visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
#define BLIT_CASE(id, name, width, type)                                                       \
  case DType::id:                                                                              \
    static_assert(sizeof(type) == (width));                                                    \
    if constexpr (Width == kAnyWidth || Width == (width)) visitor(std::type_identity<type>{}); \
    break;
    BLIT_DTYPES(BLIT_CASE)
#undef BLIT_CASE
  }
}

}  // namespace blit
