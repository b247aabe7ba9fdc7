// Which loops a level has. Its file defines BLIT_LEVEL, a namespace, and BLIT_VECTOR_BYTES.
#pragma once

#include "csrc/cpu/loops/arithmetic.h"
#include "csrc/cpu/loops/casts.h"
#include "csrc/cpu/loops/formulas.h"
#include "csrc/cpu/loops/look_up.h"
#include "csrc/cpu/loops/moves.h"
#include "csrc/cpu/loops/transposes.h"

namespace blit::cpu::BLIT_LEVEL {

template <class T>
struct Index;
#define BLIT_INDEX(id, name, width, type) \
  template <>                             \
  struct Index<type> : std::integral_constant<int, index_of(DType::id)> {};
BLIT_DTYPES(BLIT_INDEX)
#undef BLIT_INDEX

template <class To, class... From>
constexpr void casts_to(Loops& loops) {
  ((loops.cast[Index<To>::value][Index<From>::value] = cast_bundles<To, From>), ...);
}

template <class Hub, class... Other>
constexpr void casts_both_ways(Loops& loops) {
  casts_to<Hub, Other...>(loops);
  (casts_to<Other, Hub>(loops), ...);
}

// Converter makes every other pair out of these. Where signedness does not matter it asks for the
// unsigned type.
constexpr void list_casts(Loops& loops) {
  casts_both_ways<float, Boolean, uint8_t, int8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t,
                  uint64_t, c10::Float8_e4m3fn, c10::Float8_e4m3fnuz, c10::Float8_e5m2,
                  c10::Float8_e5m2fnuz, c10::Float8_e8m0fnu, c10::Half, c10::BFloat16, double>(
      loops);
  // Float32 would round these twice.
  casts_both_ways<double, int32_t, uint32_t, int64_t, uint64_t, Complex<double>>(loops);
  casts_to<Boolean, uint8_t, uint16_t, uint32_t, uint64_t, double>(loops);
  casts_to<uint8_t, Boolean, uint16_t, uint32_t, uint64_t, double>(loops);
  casts_to<int8_t, double>(loops);
  casts_to<uint16_t, Boolean, uint8_t, int8_t, uint32_t, double>(loops);
  casts_to<int16_t, double>(loops);
  casts_to<uint32_t, Boolean, uint8_t, int8_t, int16_t, uint16_t, uint64_t>(loops);
  casts_to<uint64_t, Boolean, uint8_t, int16_t, int32_t, uint32_t>(loops);
  // Common enough to deserve a single step.
  casts_both_ways<c10::BFloat16, c10::Half, c10::Float8_e4m3fn>(loops);
  casts_to<c10::BFloat16, Boolean, uint8_t>(loops);
}

template <int Width, int... Channels>
constexpr void list_width(Loops& loops) {
  loops.transpose[Width] = transpose<Width>;
  loops.spread[Width] = spread<Width>;
  loops.copy_lines[Width] = copy_lines<Width>;
  ((loops.split[Width][Channels] = split<Width, Channels>), ...);
  ((loops.merge[Width][Channels] = merge<Width, Channels>), ...);
  loops.add[Index<Bits<Width>>::value] = add<Bits<Width>>;
  loops.sequence[Index<Bits<Width>>::value] = integer_sequence<Bits<Width>>;
}

constexpr Loops table() {
  Loops loops{};
  loops.copy = copy;
  loops.copy_cells = copy_cells;
  loops.stream_cells = stream_cells;
  loops.gather_cells = gather_cells;
  loops.swap = swap;
  loops.fill = fill;
  loops.fence = fence;
  loops.look_up = look_up;
  loops.scale_and_shift = scale_and_shift;
  loops.round_values = round_values;
  loops.draw_groups = draw_groups;
  loops.largest_of_runs = largest_of_runs;
  list_casts(loops);
  list_width<1, 2, 3, 4>(loops);
  list_width<2, 2, 3, 4>(loops);
  list_width<4, 2, 3, 4>(loops);
  list_width<8, 2, 3>(loops);
  loops.spread[kMaxWidth] = spread<kMaxWidth>;
  loops.copy_lines[kMaxWidth] = copy_lines<kMaxWidth>;
  loops.add[index_of(DType::Half)] = add_by_way_of_float<c10::Half>;
  loops.add[index_of(DType::BFloat16)] = add_by_way_of_float<c10::BFloat16>;
  loops.add[index_of(DType::Float)] = add<float>;
  loops.add[index_of(DType::Double)] = add<double>;
  loops.sequence[index_of(DType::Double)] = float_sequence;
  return loops;
}

}  // namespace blit::cpu::BLIT_LEVEL
