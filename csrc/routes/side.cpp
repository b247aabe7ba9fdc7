#include "csrc/routes/side.h"

#include "csrc/core/overlap.h"
#include "csrc/routes/transfer.h"

namespace blit {
namespace {

Layout without_repeats(const Side& side) {
  Layout layout{side.data, side.element, {}};
  for (const Axis& axis : side.axes) {
    if (axis.stride != 0) layout.add_outer_axis(axis.size, axis.stride);
  }
  return layout;
}

}  // namespace

Layout Side::layout() const {
  Layout layout{data, element, {}};
  for (const Axis& axis : axes) layout.add_outer_axis(axis.size, axis.stride);
  return layout;
}

Axes Side::value_axes() const {
  Axes result = axes;
  if (has_pairs) result[0].size *= 2;
  return result;
}

bool Side::is_single() const {
  return std::ranges::all_of(axes,
                             [](const Axis& axis) { return axis.size == 1 || axis.stride == 0; });
}

bool Side::may_overlap(const Side& other) const {
  return overlap(layout(), other.layout()) != Overlap::No;
}

void Side::narrow(int axis, int64_t start, int64_t size) {
  const int per_step = has_pairs && axis == 0 ? 2 : 1;
  data += start / per_step * axes[axis].stride;
  axes[axis].size = size / per_step;
}

Side scratch_like(Executor& executor, const Side& side, int device, Element element) {
  Side scratch{0, element, Site::plain(device), {}, side.has_pairs};
  int64_t bytes = element.width();
  for (const Axis& axis : side.axes) {
    scratch.axes.push_back({axis.size, axis.stride == 0 ? 0 : bytes});
    if (axis.stride != 0) bytes *= axis.size;
  }
  scratch.data = executor.runtime().allocate(scratch.site, bytes);
  return scratch;
}

Side set_aside(Executor& executor, const Side& side, int device, Element element) {
  const bool uploads = side.site.memory == Memory::Pageable && device != kHost;
  Side copy = scratch_like(executor, side, uploads ? kHost : device, element);
  const Layout packed = without_repeats(copy);
  run_transfer(executor,
               {{packed, without_repeats(side), packed.count()}, copy.site, side.site, true});
  if (!uploads) return copy;
  Side uploaded = scratch_like(executor, side, device, element);
  upload_now(executor, device, uploaded.data, copy.data, packed.span().bytes());
  return uploaded;
}

}  // namespace blit
