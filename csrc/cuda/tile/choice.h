// Which tile a Plan gets.
#pragma once

#include <optional>

#include "csrc/cuda/tile/shape.h"
#include "csrc/cuda/tuning.h"

namespace blit::cuda {

// A box of about `elements`, whose runs in the destination have about `dst_elements`. The rest of
// it goes to the source's runs.
TileShape tile_shape(const PlanSide& dst, const PlanSide& src, int64_t dst_elements,
                     int64_t elements);

// The same with a halo, if the destination's runs are cut inside sectors.
std::optional<TileShape> with_halo(const PlanSide& dst, TileShape shape);

// Whether the kernel can take it: in rank, in shared memory, and in 32-bit offsets.
bool fits(const PlanSide& dst, const PlanSide& src, const TileShape& shape);

// The quickest of a few dozen boxes, by the cost model. There is none if no box fits.
std::optional<TileShape> choose_tile(const PlanSide& dst, const PlanSide& src,
                                     const Tuning& tuning);

}  // namespace blit::cuda
