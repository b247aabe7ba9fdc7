// quantize_, on one device.
#pragma once

#include <optional>

#include "csrc/core/four_bit.h"
#include "csrc/core/scale_choice.h"
#include "csrc/cuda/scaled/quantization.h"
#include "csrc/routes/side.h"

namespace blit {

// What it writes must not overlap.
struct Quantizing {
  Side dst;
  Side scale;
  Side src;
  std::optional<Side> twin;
  InlineVector<int64_t, kMaxRank> extents;  // No larger than the sizes.
  std::optional<Side> global_scale{};

  ScaleRule rule() const {
    return {Rounding::of(dst.element.dtype).top, scale.element.dtype == DType::Float8_e8m0fnu};
  }
  CodeCeiling ceiling() const;

  // Whether the scales need more than rule().
  bool needs_a_choice() const {
    return dst.has_pairs || global_scale || scale.element.dtype == DType::Float8_e4m3fn;
  }
  ScaleChoice choice() const {
    return {dst.has_pairs ? kFourBitRounding : Rounding::of(dst.element.dtype), scale.element.dtype,
            src.element.dtype};
  }
};

void quantize(Executor& executor, Quantizing work);

// The work as a GPU's single pass, if it is one. That may leave out the twin.
std::optional<BlockQuantization> as_one_pass(const Quantizing& work);

}  // namespace blit
