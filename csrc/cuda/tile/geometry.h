// A TileShape as the kernel wants it: which tile a block has, and which part of it a thread has.
// tile.cuh says how data moves through these.
#pragma once

#include "csrc/core/divisor.h"
#include "csrc/cuda/tile/shape.h"

namespace blit::cuda {

// The two axes that tiles may cut into pieces. The last tile along either can be short.
enum class Cut : int { None, First, Second };

// A length in a whole tile, and what it loses for each step that a tile lacks along each cut.
struct alignas(8) Extent {
  int per_step[2];
  int whole;
};

// One block's tile.
struct Tile {
  Place origin;
  int missing[2];  // Steps that it lacks along each cut.
  bool is_first;   // Along the first cut, which is that of any halo.
  bool is_last;

  BLIT_INLINE int has_of(const Extent& extent) const {
    return extent.whole - missing[0] * extent.per_step[0] - missing[1] * extent.per_step[1];
  }
};

struct TileGrid {
  static constexpr int kCapacity = 30;  // A Plan has 2^30 elements at most.

  struct Axis {
    Place step;
    Divisor<uint32_t> tiles;
    Cut cut;
  };

  Place origin;
  uint32_t last[2];  // Index along each cut.
  int missing[2];    // From that tile.
  int inner_rank;
  Axis outer;  // It needs no division.
  Axis inner[kCapacity];

  BLIT_INLINE Tile locate(uint32_t block) const {
    Place place = origin;
    uint32_t first = 0;
    uint32_t second = 0;
    const auto advance = [&](const Axis& axis, uint32_t index) {
      place.dst += index * axis.step.dst;
      place.src += index * axis.step.src;
      if (axis.cut == Cut::First) first = index;
      if (axis.cut == Cut::Second) second = index;
    };
    BLIT_NO_UNROLL
    for (int i = 0; i < inner_rank; ++i) advance(inner[i], inner[i].tiles.split(block));
    advance(outer, block);
    return {place,
            {first == last[0] ? missing[0] : 0, second == last[1] ? missing[1] : 0},
            first == 0,
            first == last[0]};
  }
};

// A thread's vector of a tile's footprint. Offsets are in bytes, and all four move at each repeat.
struct Seat {
  // A vector can start this far before its tile. Counting from there lets 32 bits span 4 GiB.
  static constexpr uint32_t kLead = kSectorBytes;

  uint32_t global;  // It may wrap round once the seat has left the tile.
  int shared;       // Of its run's start, before the repeats.
  int in_run;       // Negative if the vector starts before its run.
  int runs_left;    // Along the axis that it repeats on.

  BLIT_INLINE Address address(Address origin) const { return origin - kLead + global; }

  BLIT_INLINE Seat operator+(const Seat& step) const {
    return {global + step.global, shared + step.shared, in_run + step.in_run,
            runs_left + step.runs_left};
  }
};

// Up to this width, two elements that are neighbours in the source are gathered as one.
constexpr int kMaxPairedWidth = 2;

// How a block's threads cover a footprint. Finding a seat takes divisions, so there are only about
// as many as threads, and each then repeats at a fixed step: along its run, or from run to run. The
// step is a whole number of vectors, so nothing about the seat has to be worked out again.
struct Sweep {
  struct Axis {
    Extent extent;
    uint32_t global_stride;  // From seat to seat.
    int shared_stride;
  };
  struct InnerAxis {
    Axis axis;
    Divisor<uint32_t> seats;
  };

  uint32_t seats;
  Divisor<uint32_t> seats_per_run;
  int alignment_mask;  // A run's seats start at its address with these bits cleared.
  int runs_per_seat;   // Along `outer`. Two, if their elements are neighbours in shared memory.
  int inner_rank;
  Seat repeat;  // What a repeat adds.
  Seat second;  // A repeat that stores takes two vectors, so far apart.
  Extent run_bytes;
  Axis outer;  // Repeats from run to run take this one. It needs no division, and most have no
               // other.
  InnerAxis inner[kMaxTileRank - 1];

  // An index past the last seat, or outside a short tile, gets a Seat with no runs left.
  BLIT_INLINE Seat locate(uint32_t index, int vector_bytes, Address origin,
                          const Tile& tile) const {
    bool exists = index < seats;
    Seat seat{Seat::kLead, 0, static_cast<int>(seats_per_run.split(index)) * vector_bytes, 0};
    const auto advance = [&](const Axis& axis, int steps) {
      seat.global += steps * axis.global_stride;
      seat.shared += steps * axis.shared_stride;
    };
    BLIT_NO_UNROLL
    for (int i = 0; i < inner_rank; ++i) {
      const int steps = static_cast<int>(inner[i].seats.split(index));
      advance(inner[i].axis, steps);
      exists &= steps < tile.has_of(inner[i].axis.extent);
    }
    const auto steps = static_cast<int>(index);
    advance(outer, steps);
    if (exists) seat.runs_left = tile.has_of(outer.extent) - steps * runs_per_seat;
    seat.in_run -= static_cast<int>(origin + seat.global) & alignment_mask;
    seat.global += seat.in_run;
    return seat;
  }
};

// From a position in a written run to its element's offset in shared memory. That grows by `stride`
// an element, and by a correction each time that one of the run's axes wraps round.
struct RunOffsets {
  struct Wrap {
    SmallDivisor period;
    int correction;
  };

  int stride;
  int bias;  // Whole periods, added so that positions before the run's start divide as the rest do.
  int bias_offset;
  int rank;
  Wrap wraps[kMaxTileRank];

  template <int Lanes>
  BLIT_INLINE void find(int first, uint32_t (&offsets)[Lanes]) const {
    const uint32_t position = first + bias;
    offsets[0] = position * stride - bias_offset;
    BLIT_UNROLL
    for (int lane = 1; lane < Lanes; ++lane) offsets[lane] = offsets[lane - 1] + stride;
    BLIT_NO_UNROLL
    for (int i = 0; i < rank; ++i) {
      BLIT_UNROLL
      for (int lane = 0; lane < Lanes; ++lane) {
        offsets[lane] += wraps[i].period.quotient(position + lane) * wraps[i].correction;
      }
    }
  }
};

// Shuffles the vectors of each 128 bytes of shared memory by three higher bits of the offset, so
// that gathers at a large power of two apart fall in different banks.
struct Swizzle {
  static constexpr int kIdle = 31;
  int shift;

  BLIT_INLINE bool is_idle() const { return shift == kIdle; }
  BLIT_INLINE uint32_t operator()(uint32_t offset) const {
    return offset ^ (offset >> shift & (kLineBytes - kVectorBytes));
  }
};

// A tile's way from one side, through shared memory, to the other.
struct TileMove {
  // Vectors may hang over a run's end, but not over the tensor's. A tile that starts beyond
  // `last_free_origin` has to see to that. Both count from the tensor's start, until the launch.
  Address end;
  Address last_free_origin;
  int shared_bytes;
  Swizzle swizzle;
  bool prefetch;
  bool touch_edges;
  int owned_run_bytes;  // Without the halo, or 0 if there is none.
  Sweep load;
  Sweep store;
  RunOffsets offsets;
};

// A copy has one move, and a swap one each way.
template <int Moves>
struct TileGeometry {
  TileMove moves[Moves];
  TileGrid grid;
};

// All of a launch but its action. It suits any origins that lie alike in their sectors.
struct TileLaunch {
  int64_t blocks = 1;
  int threads;
  int lanes;
  int shared_bytes;
  TileGrid grid;
  TileMove moves[2];

  TileLaunch() = default;
  TileLaunch(const PlanSide& dst, const PlanSide& src, const TileShape& shape);
};

}  // namespace blit::cuda
