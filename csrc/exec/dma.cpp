#include "csrc/exec/dma.h"

namespace blit {
namespace {

// The inner axes that one transfer covers, and the outer ones that repeat it.
struct DmaShape {
  int64_t row_bytes;
  JointAxis rows{1, 0, 0};
  JointAxes repeats;

  DmaShape(const JointAxes& axes, int width, const Limits& limits)
      : row_bytes(width), repeats(axes) {
    if (!repeats.empty() && repeats[0].dst_stride == width && repeats[0].src_stride == width) {
      row_bytes *= repeats.take(0).size;
    }
    const auto is_pitch = [&](int64_t stride) {
      return stride >= row_bytes && stride <= limits.max_dma_pitch;
    };
    if (!repeats.empty() && is_pitch(repeats[0].dst_stride) && is_pitch(repeats[0].src_stride)) {
      rows = repeats.take(0);
    }
  }
};

void repeat(Runtime& runtime, Queue queue, Dma dma, const JointAxes& repeats, int rank) {
  if (rank == 0) return runtime.transfer(queue, dma);
  const JointAxis& axis = repeats[rank - 1];
  for (int64_t i = 0; i < axis.size; ++i, dma.dst += axis.dst_stride, dma.src += axis.src_stride) {
    repeat(runtime, queue, dma, repeats, rank - 1);
  }
}

}  // namespace

bool dma_pays(const Pair& pair, const Limits& limits) {
  if (!pair.conversion().moves_bits()) return false;
  const std::optional<JointAxes> axes = common_axes(pair);
  if (!axes) return false;
  const DmaShape shape(*axes, pair.dst.element.width(), limits);
  if (!shape.repeats.empty() && shape.row_bytes * shape.rows.size < limits.min_dma_bytes)
    return false;
  return shape.rows.size == 1 || shape.row_bytes >= limits.min_dma_row_bytes;
}

bool dma_pays(const Layout& layout, int64_t count, const Limits& limits) {
  return dma_pays({layout, Layout::contiguous(0, layout.element, count), count}, limits);
}

void issue_dma(Executor& executor, Queue queue, const Pair& pair, int dst_device, int src_device) {
  const JointAxes axes = common_axes(pair).value();
  for_each_box(axes, 0, pair.count, [&](const Box& box) {
    const DmaShape shape(axes_of(box, axes), pair.dst.element.width(), executor.limits());
    const Dma dma{pair.dst.address_at(box.position),
                  pair.src.address_at(box.position),
                  dst_device,
                  src_device,
                  shape.row_bytes,
                  shape.rows.size,
                  shape.rows.dst_stride,
                  shape.rows.src_stride};
    repeat(executor.runtime(), queue, dma, shape.repeats, shape.repeats.size());
  });
}

}  // namespace blit
