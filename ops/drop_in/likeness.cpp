#include "ops/drop_in/likeness.h"

#include <torch/headeronly/version.h>

#include <limits>

namespace blit::drop_in {
namespace {

// Before that, PyTorch's casts overflow to NaN.
constexpr bool kSaturatesE4m3 = TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 13;

bool is_signed_float8(at::ScalarType dtype) {
  return dtype == at::kFloat8_e4m3fn || dtype == at::kFloat8_e4m3fnuz ||
         dtype == at::kFloat8_e5m2 || dtype == at::kFloat8_e5m2fnuz;
}

bool is_float32_or_half(at::ScalarType dtype) {
  return dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16;
}

}  // namespace

bool every_kernel_takes(at::ScalarType dtype) {
  switch (dtype) {
    case at::kBool:
    case at::kByte:
    case at::kChar:
    case at::kShort:
    case at::kInt:
    case at::kLong:
    case at::kHalf:
    case at::kBFloat16:
    case at::kFloat:
    case at::kDouble:
    case at::kComplexFloat:
    case at::kComplexDouble: return true;
    default: return false;
  }
}

bool copies_alike(at::ScalarType to, at::ScalarType from) {
  if (to == from) return every_kernel_takes(to) || is_signed_float8(to);
  if (is_signed_float8(from)) return is_float32_or_half(to);
  if (is_signed_float8(to))
    return is_float32_or_half(from) && (kSaturatesE4m3 || to != at::kFloat8_e4m3fn);
  if (!every_kernel_takes(to) || !every_kernel_takes(from) || c10::isComplexType(to) ||
      c10::isComplexType(from))
    return false;
  // We round these twice, by way of float32. PyTorch 2.16 rounds float64 once.
  if ((to == at::kHalf || to == at::kBFloat16) &&
      (from == at::kDouble || from == at::kLong || from == at::kInt))
    return false;
  // What a float outside an integer's range becomes depends on PyTorch's device and compiler.
  return !c10::isFloatingType(from) || !c10::isIntegralType(to, /*includeBool=*/false);
}

bool keeps_subnormals() {
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  return smallest_normal / 2 != 0;
}

}  // namespace blit::drop_in
