#include "csrc/cpu/converter.h"

#include <numeric>

#include "csrc/cpu/buffer.h"

namespace blit::cpu {
namespace {

// Few enough that the reads of the first step and the writes of the last are in flight together.
constexpr int64_t kBundlesFromMemory = 4;
// In the cache only the calls count, as long as the buffers stay in its first level.
constexpr int64_t kBundlesFromCache = 8;

DType part_of(DType complex) {
  if (complex == DType::ComplexHalf) return DType::Half;
  return complex == DType::ComplexFloat ? DType::Float : DType::Double;
}

// A real part is the low half of a complex number, so it moves as an integer that is cut short or
// padded with zeros.
DType raw_part_of(DType complex) {
  return complex == DType::ComplexDouble ? DType::Double : raw_dtype(width_of(complex) / 2);
}

void flip_bundles(SignFlip flip, int64_t width, Address dst, Address src, int64_t bundles) {
  visit_width(static_cast<int>(width), [=](auto bytes) {
    using Raw = Bits<decltype(bytes)::value>;
    for (int64_t at = 0; at < bundles * kBundle * bytes; at += bytes) {
      store_unaligned(dst + at, flip(load_unaligned<Raw>(src + at)));
    }
  });
}

}  // namespace

Converter::Converter(const Loops& loops, Element to, Element from)
    : loops_(loops), to_width_(to.width()), from_width_(from.width()), flips_(to, from) {
  if (to.dtype != from.dtype) add_steps(to.dtype, from.dtype);
}

void Converter::add_steps(DType to, DType from) {
  if (is_complex(to) && is_complex(from)) {
    add_real_steps(part_of(to), part_of(from), 2);
  } else if (is_complex(to)) {
    add_real_steps(part_of(to), from, 1);
    add_step(raw_dtype(width_of(to)), raw_part_of(to));
  } else if (is_complex(from) && to == DType::Bool) {
    add_real_steps(to, part_of(from), 2);
    add_step(to, DType::UInt16);
  } else if (is_complex(from)) {
    add_step(raw_part_of(from), raw_dtype(width_of(from)));
    add_real_steps(to, part_of(from), 1);
  } else {
    add_real_steps(to, from, 1);
  }
}

// A pair without a loop of its own goes by way of int32 or float32. Either that holds every value
// of the source, or the rules lead through it anyway.
void Converter::add_real_steps(DType to, DType from, int parts) {
  const auto is_whole = [](DType dtype) { return is_integer(dtype) || dtype == DType::Bool; };
  const bool whole = is_whole(to) && is_whole(from);
  if (whole && is_integer(to)) to = raw_dtype(width_of(to));
  if (whole && is_integer(from) && width_of(from) >= width_of(to)) from = raw_dtype(width_of(from));
  if (to == from) return;
  if (const CastLoop loop = loops_.cast[index_of(to)][index_of(from)]) {
    return steps_.push_back({loop, parts});
  }
  const DType middle = whole ? DType::Int : DType::Float;
  add_real_steps(middle, from, parts);
  add_real_steps(to, middle, parts);
}

void Converter::add_step(DType to, DType from) {
  steps_.push_back({loops_.cast[index_of(to)][index_of(from)], 1});
}

void Converter::tabulate() {
  if (to_width_ != 1 || from_width_ != 1 || steps_.size() < 2) return;
  uint8_t every_byte[sizeof(table_)];
  std::iota(std::begin(every_byte), std::end(every_byte), 0);
  convert_bundles(address_of(table_), address_of(every_byte), sizeof(table_) / kBundle, {});
  tabulated_ = true;
}

void Converter::convert(Address dst, Address src, int64_t count, const Hints& wishes) const {
  // No element of a misaligned destination starts a cache line.
  const Hints hints{wishes.stream && (dst & (to_width_ - 1)) == 0, wishes.ahead, wishes.dst_ahead};
  int64_t done = 0;
  if (hints.stream && dst % kLineBytes != 0) {
    done = std::min((-dst & (kLineBytes - 1)) / to_width_, count);
    count < kBundle ? convert_few(dst, src, done, hints) : convert_part(dst, src, 0, done, hints);
  }
  const int64_t bundles = (count - done) / kBundle;
  convert_bundles(dst + done * to_width_, src + done * from_width_, bundles, hints);
  done += bundles * kBundle;
  if (done == count) return;
  if (count < kBundle) {
    return convert_few(dst + done * to_width_, src + done * from_width_, count - done, hints);
  }
  // The last bundle moves back, and converts some elements twice.
  const int64_t last = count - kBundle;
  dst += last * to_width_;
  src += last * from_width_;
  hints.stream ? convert_part(dst, src, done - last, kBundle, hints)
               : convert_bundles(dst, src, 1, hints);
}

void Converter::convert_part(Address dst, Address src, int64_t begin, int64_t end,
                             const Hints& hints) const {
  Buffer<kBundle * kMaxWidth> out;
  convert_bundles(out.address(), src, 1, {false, hints.ahead});
  loops_.copy(dst + begin * to_width_, out.address() + begin * to_width_, (end - begin) * to_width_,
              {hints.stream, 0});
}

void Converter::convert_rows(Address dst, Address src, const JointAxis& along,
                             int64_t length) const {
  const auto [loop, parts] = steps_[0];
  const auto [rows, dst_stride, src_stride] = along;
  const int64_t last = length - kBundle;
  const Hints hints;
  for (int64_t i = 0; i < rows; ++i, dst += dst_stride, src += src_stride) {
    loop(pointer_at(dst), pointer_at(src), length / kBundle * parts, hints);
    if (length % kBundle == 0) continue;
    loop(pointer_at(dst + last * to_width_), pointer_at(src + last * from_width_), parts, hints);
  }
}

// Less than a bundle is padded to one, so that an edge takes the same code as the rest.
void Converter::convert_few(Address dst, Address src, int64_t count, const Hints& hints) const {
  Buffer<kBundle * kMaxWidth> in;
  Buffer<kBundle * kMaxWidth> out;
  memset(pointer_at(in.address()), 0, kBundle * from_width_);
  loops_.copy(in.address(), src, count * from_width_, {false, hints.ahead});
  convert_bundles(out.address(), in.address(), 1, {});
  loops_.copy(dst, out.address(), count * to_width_, {hints.stream, 0});
}

void Converter::convert_bundles(Address dst, Address src, int64_t bundles,
                                const Hints& hints) const {
  if (tabulated_) return loops_.look_up(pointer_at(dst), pointer_at(src), bundles, table_, hints);
  if (is_one_step()) {
    return steps_[0].loop(pointer_at(dst), pointer_at(src), bundles * steps_[0].parts, hints);
  }
  Buffer<kBundlesFromCache * kBundle * kMaxWidth> buffers[2];
  const int64_t most = hints.stream || hints.ahead != 0 ? kBundlesFromMemory : kBundlesFromCache;
  for (int64_t done = 0; done < bundles; done += most) {
    const int64_t now = std::min(most, bundles - done);
    int stages_left = int{flips_.before.active()} + steps_.size() + int{flips_.after.active()};
    Address from = 0;
    Address to = src + done * kBundle * from_width_;
    const auto next_stage = [&] {
      from = to;
      --stages_left;
      to = stages_left == 0 ? dst + done * kBundle * to_width_ : buffers[stages_left % 2].address();
    };
    int64_t ahead = hints.ahead;
    if (flips_.before.active()) {
      next_stage();
      flip_bundles(flips_.before, from_width_, to, from, now);
      ahead = 0;
    }
    for (const Step& step : steps_) {
      next_stage();
      const bool last = stages_left == 0;
      step.loop(pointer_at(to), pointer_at(from), now * step.parts,
                {last && hints.stream, ahead, last ? hints.dst_ahead : 0});
      ahead = 0;
    }
    if (flips_.after.active()) {
      next_stage();
      flip_bundles(flips_.after, to_width_, to, from, now);
    }
  }
}

}  // namespace blit::cpu
