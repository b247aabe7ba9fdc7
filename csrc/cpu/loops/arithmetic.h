// Add and sequence, in the types that the processor computes in, and add in the 16-bit floats.
#pragma once

#include "csrc/cpu/loops/casts.h"
#include "csrc/cpu/loops/vector.h"

namespace blit::cpu::BLIT_LEVEL {

template <class T>
void add(Address dst, int64_t bytes, Bits128 pattern, int64_t ahead) {
  const auto addend = reinterpret_cast<Vector<T>>(repeated(pattern));
  int64_t at = 0;
  for (; at + kLineBytes <= bytes; at += kLineBytes) {
    if (ahead != 0) prefetch(dst + at + ahead);
    for (int i = 0; i < kLineBytes; i += kVectorBytes) {
      store(dst + at + i, load<Vector<T>>(dst + at + i) + addend);
    }
  }
  using Lane = Vector<T, kLaneBytes>;
  const auto lane = reinterpret_cast<Lane>(Vector<uint64_t, kLaneBytes>{pattern.low, pattern.high});
  for (; at + kLaneBytes <= bytes; at += kLaneBytes) store(dst + at, load<Lane>(dst + at) + lane);
  for (int i = 0; at < bytes; ++i, at += sizeof(T)) {
    store(dst + at, static_cast<T>(load<T>(dst + at) + lane[i]));
  }
}

// Takes whole bundles, and a float32 addend.
template <class T>
void add_by_way_of_float(Address dst, int64_t bytes, Bits128 pattern, int64_t ahead) {
  constexpr int kBytes = kBundle * sizeof(T);
  const auto addend = reinterpret<float>(pattern);
  for (char* bundle = pointer_at(dst); bytes > 0; bytes -= kBytes, bundle += kBytes) {
    prefetch_all<kBytes>(bundle, ahead);
    alignas(kLineBytes) uint32_t sums[kBundle];
    cast_bundle<float, T>(sums, bundle);
    for (uint32_t& sum : sums) sum = bits_of(reinterpret<float>(sum) + addend);
    alignas(kLineBytes) Bits<sizeof(T)> out[kBundle];
    cast_bundle<T, float>(out, sums);
    store_all<kBytes>(bundle, out);
  }
}

template <class T>
void integer_sequence(Address dst, int64_t bundles, uint64_t start, uint64_t step, int64_t first,
                      int64_t stride) {
  constexpr int kLanes = kVectorBytes / sizeof(T);
  start += step * first;
  step *= stride;
  T firsts[kLanes];
  for (int i = 0; i < kLanes; ++i) firsts[i] = static_cast<T>(start + step * i);
  auto terms = load<Vector<T>>(address_of(firsts));
  const auto leap = static_cast<T>(step * kLanes);
  for (int64_t i = 0; i < bundles * kBundle; i += kLanes, terms += leap) {
    store(dst + i * int64_t{sizeof(T)}, terms);
  }
}

// Positions are counted in float64, which is exact for any tensor that fits a memory.
inline void float_sequence(Address dst, int64_t bundles, uint64_t start, uint64_t step,
                           int64_t first, int64_t stride) {
  constexpr int kLanes = kVectorBytes / sizeof(double);
  double firsts[kLanes];
  for (int i = 0; i < kLanes; ++i) firsts[i] = static_cast<double>(first + stride * i);
  auto positions = load<Vector<double>>(address_of(firsts));
  const auto leap = static_cast<double>(stride * kLanes);
  for (int64_t i = 0; i < bundles * kBundle; i += kLanes, positions += leap) {
    store(dst + i * 8, reinterpret<double>(start) + positions * reinterpret<double>(step));
  }
}

}  // namespace blit::cpu::BLIT_LEVEL
