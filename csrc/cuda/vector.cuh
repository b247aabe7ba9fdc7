// A few elements in registers, and their way to and from runs of any alignment.
#pragma once

#include "csrc/core/bits.h"
#include "csrc/cuda/device.cuh"
#include "csrc/cuda/memory.h"

namespace blit::cuda {

// Whole words, so that narrow elements do not take a register each. Indices must be constants.
template <int Width, int Lanes>
struct Vector {
  static constexpr int kBytes = Width * Lanes;
  static constexpr int kWords = (kBytes + 3) / 4;
  uint32_t words[kWords] = {};

  BLIT_DEVICE Bits<Width> operator[](int lane) const {
    const uint32_t* w = words + lane * Width / 4;
    if constexpr (Width == 16) {
      return {w[0] | uint64_t{w[1]} << 32, w[2] | uint64_t{w[3]} << 32};
    } else if constexpr (Width == 8) {
      return w[0] | uint64_t{w[1]} << 32;
    } else {
      return static_cast<Bits<Width>>(w[0] >> (lane * Width % 4 * 8));
    }
  }

  // The lane must still be zero.
  BLIT_DEVICE void put(int lane, Bits<Width> bits) {
    uint32_t* w = words + lane * Width / 4;
    if constexpr (Width >= 4) {
      memcpy(w, &bits, Width);
    } else {
      w[0] |= uint32_t{bits} << (lane * Width % 4 * 8);
    }
  }

  // What starts `shift` bytes into `low`, and goes on in `high`.
  static BLIT_DEVICE Vector across(const Vector& low, const Vector& high, int shift) {
    Vector result;
    if constexpr (kBytes == 2) {
      result.words[0] = (low.words[0] >> 8 | high.words[0] << 8) & 0xFFFFU;
    } else {
      uint32_t both[2 * kWords];
      BLIT_UNROLL
      for (int i = 0; i < kWords; ++i) {
        both[i] = low.words[i];
        both[kWords + i] = high.words[i];
      }
      // Registers cannot be indexed, so the words move by each bit of the shift in turn.
      BLIT_UNROLL
      for (int step = kWords / 2; step * 4 >= Width && step > 0; step /= 2) {
        BLIT_UNROLL
        for (int i = 0; i < 2 * kWords; ++i) {
          if (i + step < 2 * kWords) both[i] = (shift & (step * 4)) != 0 ? both[i + step] : both[i];
        }
      }
      BLIT_UNROLL
      for (int i = 0; i < kWords; ++i) {
        result.words[i] = Width < 4 ? __funnelshift_r(both[i], both[i + 1], shift * 8) : both[i];
      }
    }
    return result;
  }

  static BLIT_DEVICE Vector load(Address address) {
    Vector vector;
    constexpr int kPiece = std::min(kBytes, kVectorBytes);
    BLIT_UNROLL
    for (int at = 0; at < kBytes; at += kPiece)
      load_global<kPiece>(vector.words + at / 4, address + at);
    return vector;
  }

  BLIT_DEVICE void store(Address address) const { store_global<kBytes>(address, words); }

  // `address` is lane 0's.
  BLIT_DEVICE void store_lane(Address address, int lane) const {
    const uint32_t* w = words + lane * Width / 4;
    const uint32_t narrow = w[0] >> (lane * Width % 4 * 8);
    store_global<Width>(address + lane * Width, Width < 4 ? &narrow : w);
  }
};

template <int Width>
BLIT_DEVICE Vector<Width, 1> single(Bits<Width> bits) {
  Vector<Width, 1> vector;
  vector.put(0, bits);
  return vector;
}

// Which part of a run a vector covers. It may hang over either end, or miss the run altogether.
struct Window {
  int first;  // The run's element in lane 0.
  int run;

  BLIT_DEVICE bool has(int lane) const {
    return static_cast<unsigned>(first + lane) < static_cast<unsigned>(run);
  }
  BLIT_DEVICE bool has_all(int begin, int end) const {
    return first + begin >= 0 && first + end <= run;
  }
  // A bit for each that it has.
  template <int Lanes>
  BLIT_DEVICE uint32_t lanes() const {
    const auto below = [](int lane) { return (1U << min(max(lane, 0), Lanes)) - 1; };
    return below(run - first) & ~below(-first);
  }
};

// `address`, that of lane 0, is aligned to the whole vector.
template <int Width, int Lanes>
BLIT_DEVICE void store_window(Address address, Window window, const Vector<Width, Lanes>& vector) {
  if (window.has_all(0, Lanes)) {
    vector.store(address);
  } else if (Lanes > 1 && window.first < window.run) {
    uint32_t lanes = window.lanes<Lanes>();
    if constexpr (Width < 4 && Lanes > 4) {
      // Most runs end on a word, and then no warp has to go through the lanes.
      constexpr int kPerWord = 4 / Width;
      BLIT_UNROLL
      for (int i = 0; i < Lanes / kPerWord; ++i) {
        const uint32_t word = ((1U << kPerWord) - 1) << i * kPerWord;
        if ((lanes & word) != word) continue;
        store_global<4>(address + i * 4, vector.words + i);
        lanes ^= word;
      }
      if (lanes == 0) return;
    }
    BLIT_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) {
      if ((lanes >> lane & 1) != 0) vector.store_lane(address, lane);
    }
  }
}

// A vector on its way from memory. start() does not use what it loads, so that several can be in
// flight. A misaligned vector is cut out of the two aligned ones around it, if the run has both.
template <int Width, int Lanes>
class Fetch {
 public:
  using Loaded = Vector<Width, Lanes>;

  BLIT_DEVICE void start(Address address, Window window, int64_t stride = Width) {
    const int shift = static_cast<int>(address) & (Loaded::kBytes - 1);
    const bool contiguous = Lanes == 1 || stride == Width;
    if (contiguous && (shift == 0 || Lanes == 1) && window.has_all(0, Lanes)) {
      if constexpr (Lanes > 1 && Loaded::kBytes == 4) {
        low_.words[0] = load_global_once(address);
      } else {
        low_ = Loaded::load(address);
      }
    } else if constexpr (Lanes > 1) {
      if (contiguous && window.has_all(-Lanes, 2 * Lanes)) {
        low_ = Loaded::load(address - shift);
        high_ = Loaded::load(address - shift + Loaded::kBytes);
        shift_ = shift;
      } else if (window.first < window.run) {
        gather(address, window, stride);
      }
    }
  }

  // For a contiguous source that may be read up to `end`, so that a run's edges cost no more than
  // its middle. Lanes outside the window get any bits. An allocation starts on a vector.
  BLIT_DEVICE void start_loosely(Address address, Window window, Address end) {
    const int shift = static_cast<int>(address) & (Loaded::kBytes - 1);
    const Address low = address - shift;
    if (window.first >= window.run || window.first <= -Lanes) return;
    if (low + 2 * Loaded::kBytes > end) return gather(address, window, Width);
    shift_ = shift;
    if (shift + max(-window.first, 0) * Width < Loaded::kBytes) low_ = Loaded::load(low);
    if (shift + min(window.run - window.first, Lanes) * Width > Loaded::kBytes)
      high_ = Loaded::load(low + Loaded::kBytes);
  }

  BLIT_DEVICE Loaded finish() const {
    return Lanes == 1 || shift_ == 0 ? low_ : Loaded::across(low_, high_, shift_);
  }

  // Adds the window's lanes, which must not have been loaded yet.
  BLIT_DEVICE void gather(Address address, Window window, int64_t stride) {
    BLIT_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) {
      if (window.has(lane)) low_.put(lane, Vector<Width, 1>::load(address)[0]);
      address += stride;
    }
  }

 private:
  Loaded low_;
  Loaded high_;
  int shift_ = 0;
};

template <int Width>
BLIT_DEVICE Bits<Width> load_shared(Shared address) {
  if constexpr (Width == kVectorBytes) {
    const uint4 vector = *shared_at<uint4>(address);
    return reinterpret<Bits128>(vector);
  } else {
    return *shared_at<Bits<Width>>(address);
  }
}

}  // namespace blit::cuda
