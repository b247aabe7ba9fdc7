#include "csrc/cpu/kernels.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "csrc/cpu/runs.h"

namespace blit::cpu {
namespace {

constexpr int64_t kBytesPerThread = 128 << 10;  // Less is not worth waking a thread for.
constexpr int64_t kTileSide = 32;

int64_t grain(const Plan& plan) {
  return kBytesPerThread / std::max(plan.dst_element.width(), plan.src_element.width());
}

// Steps through the axes like an odometer.
class Cursor {
 public:
  Cursor(const JointAxes& axes, Address dst, Address src, int64_t index)
      : axes_(axes), dst_(dst), src_(src) {
    for (int i = 0; i < axes.size(); ++i) {
      steps_[i] = 0;
      move(i, index % axes[i].size);
      index /= axes[i].size;
    }
  }

  Address dst() const { return dst_; }
  Address src() const { return src_; }
  int64_t step(int axis) const { return steps_[axis]; }

  // `steps` along the first axis, no further than its end.
  void advance(int64_t steps) {
    for (int i = 0; i < axes_.size(); ++i) {
      if (steps_[i] + steps < axes_[i].size) return move(i, steps);
      move(i, -steps_[i]);
      steps = 1;
    }
  }

 private:
  void move(int axis, int64_t steps) {
    steps_[axis] += steps;
    dst_ += steps * axes_[axis].dst_stride;
    src_ += steps * axes_[axis].src_stride;
  }

  const JointAxes& axes_;
  Address dst_;
  Address src_;
  int64_t steps_[kMaxRank];
};

void walk_rows(const Plan& plan, RunFunction function, int64_t begin, int64_t end) {
  const JointAxis row = plan.axes[0];
  Cursor cursor(plan.axes, plan.dst, plan.src, begin);
  while (begin < end) {
    const int64_t count = std::min(row.size - cursor.step(0), end - begin);
    function(plan, cursor.dst(), cursor.src(), {count, row.dst_stride, row.src_stride});
    cursor.advance(count);
    begin += count;
  }
}

void walk_reshape(const Plan& plan, RunFunction function, int64_t begin, int64_t end) {
  const Layout dst = reshape_dst(plan);
  const Layout src{plan.src, plan.src_element, plan.src_axes};
  const Axis dst_row = dst.axes[0];
  const Axis src_row = src.axes[0];
  while (begin < end) {
    const int64_t count = std::min(
        {dst_row.size - begin % dst_row.size, src_row.size - begin % src_row.size, end - begin});
    function(plan, dst.address_at(begin), src.address_at(begin),
             {count, dst_row.stride, src_row.stride});
    begin += count;
  }
}

// Tiles small enough that the lines of both sides stay in the cache.
void walk_tiles(const Plan& plan, RunFunction function, ParallelFor parallel_for) {
  JointAxes tiles = plan.axes;
  JointAxis across = tiles.take(plan.dst_run_rank);
  JointAxis along = tiles.take(0);
  if (along.size < std::min(across.size, kTileSide)) std::swap(along, across);
  const int64_t height = std::min(across.size, kTileSide);
  const int64_t length = kTileSide * kTileSide / height;
  const auto tiled = [](JointAxis axis, int64_t side) {
    return JointAxis{ceil_div(axis.size, side), axis.dst_stride * side, axis.src_stride * side};
  };
  tiles.insert(0, tiled(across, height));
  tiles.insert(0, tiled(along, length));
  const int64_t count = plan.count / (along.size * across.size) * tiles[0].size * tiles[1].size;

  parallel_for(count, ceil_div(grain(plan) * count, plan.count), [&](int64_t begin, int64_t end) {
    Cursor cursor(tiles, plan.dst, plan.src, begin);
    for (; begin < end; ++begin, cursor.advance(1)) {
      const JointAxis run{std::min(length, along.size - cursor.step(0) * length), along.dst_stride,
                          along.src_stride};
      const int64_t rows = std::min(height, across.size - cursor.step(1) * height);
      for (int64_t row = 0; row < rows; ++row) {
        function(plan, cursor.dst() + row * across.dst_stride,
                 cursor.src() + row * across.src_stride, run);
      }
    }
  });
}

void stream_bytes(Address dst, Address src, int64_t bytes) {
  int64_t done = 0;
#ifdef __SSE2__
  done = std::min(-dst & 63, bytes);
  memcpy(pointer_at(dst), pointer_at(src), done);
  for (const int64_t end = done + (bytes - done) / 64 * 64; done < end; done += 16) {
    _mm_stream_si128(pointer_at<__m128i>(dst + done), load_unaligned<__m128i>(src + done));
  }
#endif
  memcpy(pointer_at(dst + done), pointer_at(src + done), bytes - done);
}

void stream_run(const Plan& plan, Address dst, Address src, JointAxis run) {
  stream_bytes(dst, src, run.size * plan.dst_element.width());
}

void fence() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace

void copy_bytes(Address dst, Address src, int64_t bytes, Stores stores) {
  if (stores == Stores::Streaming) {
    stream_bytes(dst, src, bytes);
    fence();
  } else {
    memcpy(pointer_at(dst), pointer_at(src), bytes);
  }
}

void run(const Plan& plan, ParallelFor parallel_for, Stores stores) {
  if (stores == Stores::Streaming && plan.action == Action::Copy &&
      (plan.walk == Walk::Dense || plan.walk == Walk::Rows) &&
      plan.axes[0].src_stride == plan.src_element.width()) {
    return parallel_for(plan.count, grain(plan), [&](int64_t begin, int64_t end) {
      walk_rows(plan, stream_run, begin, end);
      fence();
    });
  }
  const RunFunction function = run_function(plan);
  if (plan.walk == Walk::Transpose || plan.walk == Walk::Packed) {
    return walk_tiles(plan, function, parallel_for);
  }
  const auto walk = plan.walk == Walk::Reshape ? walk_reshape : walk_rows;
  if (plan.count <= grain(plan)) return walk(plan, function, 0, plan.count);
  parallel_for(plan.count, grain(plan),
               [&](int64_t begin, int64_t end) { walk(plan, function, begin, end); });
}

void set_sparse(const Layout& dst, const int64_t* keys, Address values, int64_t count) {
  const int64_t limit = dst.count();
  visit_width(dst.element.width(), [&](auto width) {
    for (int64_t i = 0; i < count; ++i) {
      if (keys[i] < 0 || keys[i] >= limit) continue;
      memcpy(pointer_at(dst.address_at(keys[i])), pointer_at(values + i * width), width);
    }
  });
}

}  // namespace blit::cpu
