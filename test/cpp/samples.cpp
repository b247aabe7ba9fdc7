#include "test/cpp/samples.h"

#include <numeric>

#include "csrc/core/operand.h"

namespace blit::test {

Bytes Random::bytes(int64_t count) {
  Bytes result(count);
  // No NaNs, whose payloads a cast may choose freely.
  for (uint8_t& byte : result) byte = engine_() & 0xBB;
  return result;
}

Shape Random::shape(int64_t most) {
  while (true) {
    Shape sizes(pick({1, 2, 2, 2, 3, 3, 4}));
    int64_t count = 1;
    for (int64_t& size : sizes) {
      count *= size = pick({1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 48, 64, 65, 129, 144, 400, 1031});
    }
    if (count <= most) return sizes;
  }
}

Shape Random::reshape(const Shape& shape) {
  Shape sizes = shape;
  std::shuffle(sizes.begin(), sizes.end(), engine_);
  return sizes;
}

Sample::Sample(Random& random, const Shape& shape, DType dtype) : layout{0, {dtype}, {}} {
  Shape order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (!random.one_in(3)) order = random.reshape(order);
  const int width = width_of(dtype);
  const bool ragged = random.one_in(3);
  Shape strides(shape.size());
  int64_t stride = random.one_in(10) ? 2 : 1;
  for (const int64_t axis : order) {
    strides[axis] = stride;
    stride = stride * shape[axis] + (ragged ? random.pick({0, 1, 3}) : random.pick({0, 0, 0, 16}));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    layout.add_outer_axis(shape[axis], strides[axis] * width);
  }
  const int64_t offset = ragged ? random.below(6) * width + (random.one_in(6) ? 1 : 0) : 0;
  memory = random.bytes(offset + layout.span().bytes());
  layout.data = address_of(memory.data()) + offset;
}

Bytes Sample::after_copy(const Layout& src, int64_t count) const {
  Bytes result = memory;
  for (int64_t i = 0; i < count; ++i) {
    const Operand value =
        host_operand(src.address_at(i), src.element, Action::Fill, layout.element);
    memcpy(&result[layout.address_at(i) - address_of(memory.data())], &value.bits,
           layout.element.width());
  }
  return result;
}

void serial_for(int64_t count, int64_t /*grain*/,
                const std::function<void(int64_t, int64_t)>& body) {
  // Uneven ranges, last first, as threads might take them.
  const int64_t cut = count / 3;
  body(cut, count);
  if (cut > 0) body(0, cut);
}

}  // namespace blit::test
