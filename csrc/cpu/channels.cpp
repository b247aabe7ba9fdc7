// Transposition with one very short axis: interleaved channels to planes, and back.
#include "csrc/cpu/buffer.h"
#include "csrc/cpu/cursor.h"
#include "csrc/cpu/walks.h"

namespace blit::cpu {
namespace {

constexpr int64_t kPlaneBytes = 1024;                  // Of one piece, in the source's dtype.
constexpr int64_t kPitch = kPlaneBytes + kBundle * 8;  // The last piece may be a bundle longer.
using Planes = Buffer<kMaxChannels * kPitch>;

// Calls `visit(dst, src, pixels)` on pieces of a bundle of pixels or more.
template <class Visitor>
void for_each_piece(const Work& work, JointAxes pieces, const JointAxis& pixels, int64_t cell_bytes,
                    const Visitor& visit) {
  const int64_t length = kPlaneBytes / cell_bytes;
  pieces.insert(0, pieces_of(pixels, length));
  pieces[0].size = ceil_div(pixels.size - (kBundle - 1), length);
  work.share(count_of(pieces), work.element_grain(), [&](int64_t begin, int64_t end) {
    Cursor cursor(pieces, work.plan.dst, work.plan.src, begin);
    for (; begin < end; ++begin, cursor.advance(1)) {
      const bool last = cursor.step(0) == pieces[0].size - 1;
      visit(cursor.dst(), cursor.src(), last ? pixels.size - cursor.step(0) * length : length);
    }
  });
}

}  // namespace

bool walk_channels(const Work& work, const Grid& grid, int src_axis) {
  const int64_t cell_bytes = grid.length * work.src_width;
  if (work.plan.action == Action::Swap || cell_bytes > kMaxWidth) return false;
  JointAxes others = grid.axes;
  const JointAxis in_src = others.take(src_axis);
  const JointAxis in_dst = others.take(0);
  const bool splits = in_src.size < in_dst.size;
  const JointAxis channels = splits ? in_src : in_dst;
  const JointAxis pixels = splits ? in_dst : in_src;
  if (channels.size > kMaxChannels || pixels.size < kBundle) return false;
  const bool interleaved = splits ? pixels.src_stride == channels.size * channels.src_stride
                                  : pixels.dst_stride == channels.size * channels.dst_stride;
  const ChannelLoop loop =
      (splits ? work.loops.split : work.loops.merge)[cell_bytes][channels.size];
  if (!interleaved || loop == nullptr) return false;

  const bool direct = work.row_action.keeps_bits() && !work.stream;
  const auto transpose_piece = [&](Address dst, Address src, int64_t pitch, int64_t count) {
    loop(pointer_at(dst), pointer_at(src), pitch, count, work.ahead());
  };
  const auto write = [&](Address dst, Address src, int64_t cells) {
    work.row_action.on_row(dst, src, {cells * grid.length, work.dst_width, work.src_width},
                           {work.stream, 0, work.ahead()});
  };
  for_each_piece(work, others, pixels, cell_bytes, [&](Address dst, Address src, int64_t count) {
    if (direct) {
      return transpose_piece(dst, src, splits ? channels.dst_stride : channels.src_stride, count);
    }
    Planes planes;
    if (splits) {
      for (int64_t c = 0; c < channels.size; ++c) {
        work.prefetch_edges(dst + c * channels.dst_stride, count * pixels.dst_stride);
      }
      transpose_piece(planes.address(), src, kPitch, count);
      for (int64_t c = 0; c < channels.size; ++c) {
        write(dst + c * channels.dst_stride, planes.address() + c * kPitch, count);
      }
    } else {
      work.prefetch_edges(dst, count * pixels.dst_stride);
      transpose_piece(planes.address(), src, channels.src_stride, count);
      write(dst, planes.address(), count * channels.size);
    }
  });
  return true;
}

}  // namespace blit::cpu
