#include "csrc/core/layout.h"

namespace blit {

Layout Layout::contiguous(Address data, Element element, int64_t count) {
  Layout layout{data, element, {}};
  layout.add_outer_axis(count, element.width());
  return layout;
}

int64_t Layout::count() const {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

Span Layout::span() const {
  Address end = data + element.width();
  for (const Axis& axis : axes) end += (axis.size - 1) * axis.stride;
  return {data, end};
}

Address Layout::address_at(int64_t position) const {
  Address address = data;
  for (int i = 0; i < axes.size() && position != 0; ++i) {
    address += position % axes[i].size * axes[i].stride;
    position /= axes[i].size;
  }
  return address;
}

void for_each_part(const Layout& layout, int64_t begin, int64_t end,
                   const std::function<void(const Layout&, int64_t)>& visit) {
  for_each_box(layout.axes, begin, end, [&](const Box& box) {
    Layout part{layout.address_at(box.position), layout.element, {}};
    for (int i = 0; i <= box.axis && i < layout.axes.size(); ++i) {
      part.add_outer_axis(i == box.axis ? box.size : layout.axes[i].size, layout.axes[i].stride);
    }
    visit(part, box.position);
  });
}

Layout trimmed(const Layout& layout, int64_t count) {
  Layout result{layout.data, layout.element, {}};
  for (const Axis& axis : layout.axes) {
    if (count <= axis.size) {
      result.add_outer_axis(count, axis.stride);
      break;
    }
    result.add_outer_axis(axis.size, axis.stride);
    count = (count - 1) / axis.size + 1;
  }
  return result;
}

}  // namespace blit
