// convert_ between any two sites. It brings the formula's operands to the device that computes, and
// is then an ordinary Transfer with a Formula.
#pragma once

#include <optional>

#include "csrc/core/formula.h"
#include "csrc/routes/side.h"

namespace blit {

// How an axis of the destination lies among the blocks, and in the row-major order of the whole.
struct Placement {
  int64_t position_step;
  int64_t extent = 1;
  int64_t phase = 0;
};

// Operands on the host count as pageable, since they are read at the call.
struct Operands {
  std::optional<Side> scale;
  std::optional<Side> shift;
  std::optional<Side> seed;
  std::optional<Side> global_scale;
  bool divide = false;
  bool scale_is_scratch = false;  // Of float32 where it is needed, and perhaps not written yet.

  using IsWritten = std::function<bool(const Side&)>;

  // Puts them where `device` can read them, and where the call does not write. Afterwards
  // only those that it must read from memory are left.
  Terms settle(Executor& executor, int device, const IsWritten& is_written);
  // The same for the global scale alone, which settle() would multiply into the scales.
  Factor settle_global_scale(Executor& executor, int device, const IsWritten& is_written);
};

struct Converting {
  Side dst;
  Side src;
  InlineVector<Placement, kMaxRank> placements;
  Operands operands{};
  int64_t position = 0;  // Of dst's first element, if it is a shard of a larger tensor.
  uint32_t entry = 0;
  bool non_blocking = false;

  Converting(const Side& dst, const Side& src);

  // A GPU if one takes part, since its operands are read in stream order.
  int device() const { return dst.site.on_host() ? src.site.device : dst.site.device; }
};

Converting narrowed(Converting work, int axis, int64_t start, int64_t size);

void convert(Executor& executor, Converting work);

// The same, once the operands have been settled into these terms.
void convert(Executor& executor, Converting work, Terms terms);

}  // namespace blit
