// The Tile walk, for any layout whose two sides run in different orders or have gaps. A block takes
// one box of the tensor, chosen so that it has long runs of memory on both sides:
//
//   source                    shared memory             destination
//   ..[..ab|cdef|g...]..      [..ab|cdef|g...]   gather,  ..[ah|bi|cj|dk|el|fm|gn]..
//   ..[.hij|klmn]......  -->  [.hij|klmn]        convert
//        aligned vectors, gaps and all           ------>  aligned vectors
//
// Loads are asynchronous, so the whole tile is in flight at once. Meanwhile each thread works out
// where the elements of its vector will lie, and it reuses those offsets for each of its repeats.
#pragma once

#include "csrc/cuda/actions.cuh"
#include "csrc/cuda/tile/geometry.h"

namespace blit::cuda {

template <unsigned Width>
constexpr int kLog2 = std::countr_zero(Width);

// Fewer bytes than a vector, as a piece for each bit of their number, all in flight at once.
// A shortened cp.async would do, but compute-sanitizer counts it as reading 16.
template <int Piece = kVectorBytes / 2>
BLIT_DEVICE void copy_short_vector(Shared to, Address from, int bytes) {
  const int at = bytes & -2 * Piece;
  Vector<Piece, 1> piece;
  if ((bytes & Piece) != 0) piece = Vector<Piece, 1>::load(from + at);
  if constexpr (Piece > 1) copy_short_vector<Piece / 2>(to, from, bytes);
  if ((bytes & Piece) != 0) *shared_at<Bits<Piece>>(to + at) = piece[0];
}

// Readable after finish_copies_to_shared() and a barrier. A vector may start before the tensor
// does, but not before its allocation, which is aligned. That may end anywhere.
BLIT_DEVICE void start_loading(const TileMove& move, const Tile& tile, Address origin,
                               Shared shared) {
  const Sweep& sweep = move.load;
  const int run_bytes = tile.has_of(sweep.run_bytes);
  uint32_t first = 0;
  BLIT_NO_UNROLL
  do {
    Seat seat{};
    if (const uint32_t index = first + threadIdx.x; index < sweep.seats)
      seat = sweep.locate(index, kVectorBytes, origin, tile);
    seat.shared += seat.in_run + (static_cast<int>(origin) & (kVectorBytes - 1));
    await_earlier_kernels();
    const auto for_each_repeat = [&](const auto& copy) {
      BLIT_NO_UNROLL
      for (; seat.runs_left > 0 && seat.in_run < run_bytes; seat = seat + sweep.repeat)
        copy(shared + move.swizzle(seat.shared), seat.address(origin));
    };
    if (origin <= move.last_free_origin) {
      for_each_repeat(
          [&](Shared to, Address from) { start_copy_to_shared(to, from, move.prefetch); });
    } else {
      for_each_repeat([&](Shared to, Address from) {
        if (move.end - from >= kVectorBytes) return start_copy_to_shared(to, from, false);
        copy_short_vector(to, from, static_cast<int>(move.end - from));
      });
    }
    first += blockDim.x;
  } while (first < sweep.seats);
}

// From pairs of neighbours to a vector of the first of each, and one of the second.
template <int Width, int Lanes>
BLIT_DEVICE void unzip(const Bits<2 * Width> (&pairs)[Lanes], Vector<Width, Lanes> (&vectors)[2]) {
  if constexpr (Width * Lanes < 4) {
    for_each_lane(vectors, [&](int k, int lane) {
      return static_cast<Bits<Width>>(pairs[lane] >> (k * Width * 8));
    });
  } else {
    const auto word = [&](int i) -> uint32_t {
      if constexpr (Width == 1) return __byte_perm(pairs[2 * i], pairs[2 * i + 1], 0x5140);
      return pairs[i];
    };
    BLIT_UNROLL
    for (int i = 0; i < Vector<Width, Lanes>::kWords; ++i) {
      vectors[0].words[i] = __byte_perm(word(2 * i), word(2 * i + 1), 0x5410);
      vectors[1].words[i] = __byte_perm(word(2 * i), word(2 * i + 1), 0x7632);
    }
  }
}

// Two vectors' elements, the second's `sweep.second` after the first's. With narrow elements these
// few instructions bound the speed, so there are shorter ways for the layouts that allow them.
template <int Width, int Lanes>
BLIT_DEVICE void gather(const TileMove& move, Shared shared, const uint32_t (&offsets)[Lanes],
                        int shift, Vector<Width, Lanes> (&vectors)[2]) {
  // Lanes outside a run gather something, from anywhere in the buffer, and do not store it.
  const auto offset_of = [&](int k, int lane, int width) {
    return add_up_to(offsets[lane], shift + k * move.store.second.shared,
                     move.shared_bytes - width);
  };
  if constexpr (Width <= kMaxPairedWidth) {
    if (move.store.runs_per_seat == 2) {
      Bits<2 * Width> pairs[Lanes];
      BLIT_UNROLL
      for (int lane = 0; lane < Lanes; ++lane) {
        pairs[lane] = load_shared<2 * Width>(shared + move.swizzle(offset_of(0, lane, 2 * Width)));
      }
      return unzip<Width>(pairs, vectors);
    }
    if (move.swizzle.is_idle()) {
      return for_each_lane(vectors, [&](int k, int lane) {
        return load_shared<Width>(shared + offset_of(k, lane, Width));
      });
    }
  }
  for_each_lane(vectors, [&](int k, int lane) {
    return load_shared<Width>(shared + move.swizzle(offset_of(k, lane, Width)));
  });
}

// A sector that is written only in part has to be read from DRAM. L2 does that late and slowly if
// it is left to itself.
template <int Width, int Lanes>
BLIT_DEVICE void touch_edges(const Sweep& sweep, Seat seat, Address origin, int run_bytes) {
  const auto touch = [&](const Seat& at) {
    if (at.runs_left <= 0 || at.in_run >= run_bytes) return;
    const Address run = at.address(origin) - at.in_run;
    if (Lanes == 1 && run_bytes < kSectorBytes) return prefetch_global(at.address(origin));
    if (at.in_run <= 0) touch_global(run);
    if (at.in_run + Lanes * Width >= run_bytes && run_bytes > Width)
      touch_global(run + run_bytes - 1);
  };
  BLIT_NO_UNROLL
  for (; seat.runs_left > 0 && seat.in_run < run_bytes; seat = seat + sweep.repeat) {
    touch(seat);
    touch(seat + sweep.second);
  }
}

// `await_loads()` is called once, by every thread, before the first gather.
template <int Lanes, class Action, class Await>
BLIT_DEVICE void gather_and_store(const TileMove& move, const Tile& tile, Place origin,
                                  Shared shared, const Action& action, const Await& await_loads) {
  constexpr int kDst = Action::kDst;
  const Sweep& sweep = move.store;
  uint32_t first = 0;
  BLIT_NO_UNROLL
  do {
    Seat seat = sweep.locate(first + threadIdx.x, Lanes * kDst, origin.dst, tile);
    int run_bytes = tile.has_of(sweep.run_bytes);
    if (move.owned_run_bytes != 0) {
      // The tile before wrote the sector that this run starts in, and this one does so for the
      // next.
      const int start =
          static_cast<int>(origin.dst + seat.global - seat.in_run) & (kSectorBytes - 1);
      if (!tile.is_last)
        run_bytes = ((start + move.owned_run_bytes + kSectorBytes - 1) & -kSectorBytes) - start;
      if (!tile.is_first && start != 0) {
        seat.global += kSectorBytes;
        seat.in_run += kSectorBytes;
      }
    }
    if (move.touch_edges) touch_edges<kDst, Lanes>(sweep, seat, origin.dst, run_bytes);
    uint32_t offsets[Lanes];
    move.offsets.find(seat.in_run >> kLog2<kDst>, offsets);
    seat.shared += static_cast<int>(origin.src) & (kVectorBytes - 1);
    if (first == 0) await_loads();

    const auto store = [&](const Seat& at, const Vector<kDst, Lanes>& vector) {
      store_window(at.address(origin.dst), {at.in_run >> kLog2<kDst>, run_bytes >> kLog2<kDst>},
                   vector);
    };
    Lookups<Action, Lanes, 2> lookups;
    BLIT_NO_UNROLL
    for (; seat.runs_left > 0 && seat.in_run < run_bytes; seat = seat + sweep.repeat) {
      Vector<Action::kSrc, Lanes> in[2];
      Vector<kDst, Lanes> out[2];
      const Seat second = seat + sweep.second;
      const Place places[] = {{seat.address(origin.dst), 0}, {second.address(origin.dst), 0}};
      lookups.start(action, places, sweep.repeat.global);
      gather(move, shared, offsets, seat.shared, in);
      lookups.convert(action, out, in);
      store(seat, out[0]);
      if (second.runs_left > 0) store(second, out[1]);
    }
    first += blockDim.x;
  } while (first < sweep.seats);
}

template <int Lanes, class Action>
__global__ void __launch_bounds__(kMaxTileThreads)
    tile_kernel(const __grid_constant__ TileGeometry<kIsSwap<Action> ? 2 : 1> geometry,
                Action action) {
  const Tile tile = geometry.grid.locate(blockIdx.x);
  const TileMove& forth = geometry.moves[0];
  const Shared shared = shared_memory();
  start_loading(forth, tile, tile.origin.src, shared);
  if constexpr (kIsSwap<Action>) {
    start_loading(geometry.moves[1], tile, tile.origin.dst, shared + forth.shared_bytes);
  }
  action.prepare();
  gather_and_store<Lanes>(forth, tile, tile.origin, shared, action, [] {
    finish_copies_to_shared();
    __syncthreads();
  });
  if constexpr (kIsSwap<Action>) {
    gather_and_store<Lanes>(geometry.moves[1], tile, {tile.origin.src, tile.origin.dst},
                            shared + forth.shared_bytes, action, [] {});
  }
}

template <class Action>
void launch_tiles(const Plan& plan, const TileLaunch& tiles, const Action& action,
                  const Launcher& launcher) {
  TileGeometry<kIsSwap<Action> ? 2 : 1> geometry;
  for (size_t i = 0; i < std::size(geometry.moves); ++i) {
    TileMove& move = geometry.moves[i] = tiles.moves[i];
    const Address read = i == 0 ? plan.src : plan.dst;
    move.end += read;
    move.last_free_origin += read;
  }
  geometry.grid = tiles.grid;
  geometry.grid.origin = {plan.dst, plan.src};
  constexpr int kLanes = tile_lanes(Action::kDst, Action::kSrc);
  launch<Start::Early>(tiles.lanes == 1 ? tile_kernel<1, Action> : tile_kernel<kLanes, Action>,
                       tiles.blocks, tiles.threads, tiles.shared_bytes, launcher, geometry, action);
}

}  // namespace blit::cuda
