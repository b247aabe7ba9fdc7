// Which tile a Plan gets.
#pragma once

#include <functional>
#include <optional>

#include "csrc/cuda/device_facts.h"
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

// What a tile leaves of the lines that it touches should be taken before L2 has dropped them.
TileShape with_cache_hints(const PlanSide& dst, const PlanSide& src, TileShape shape);

// It gets a box, which may also have twice its threads and so on, and says whether any has fitted.
using CandidateSink = std::function<bool(const TileShape&, int most_threads)>;

void for_each_candidate(const PlanSide& dst, const PlanSide& src, const Tuning& tuning,
                        const DeviceFacts& device, const CandidateSink& sink);

// The quickest candidate, by the cost model. There is none if no box fits.
std::optional<TileShape> choose_tile(const PlanSide& dst, const PlanSide& src, const Tuning& tuning,
                                     const DeviceFacts& device);

}  // namespace blit::cuda
