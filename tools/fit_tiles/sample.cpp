#include "tools/fit_tiles/sample.h"

#include <sstream>

#include "csrc/core/planner.h"
#include "csrc/cuda/choose_walk.h"

namespace blit::fit {
namespace {

// Dtypes of one width take as long, so each width has one.
Layout read_side(std::istream& in, const std::vector<int64_t>& shape, DType of_bytes,
                 int64_t& buffer_bytes) {
  int width = 0;
  int64_t offset = 0;
  in >> width >> buffer_bytes >> offset;
  buffer_bytes *= width;
  std::vector<int64_t> strides(shape.size());
  for (int64_t& stride : strides) in >> stride;
  const DType dtype = width == 1   ? of_bytes
                      : width == 2 ? DType::BFloat16
                      : width == 4 ? DType::Float
                                   : DType::Long;
  Layout layout{offset * width, {dtype}, {}};
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] > 1) layout.add_outer_axis(shape[i], strides[i] * width);
  }
  return layout;
}

}  // namespace

Copy::Copy(const std::string& layout) {
  std::istringstream in(layout);
  size_t rank = 0;
  in >> rank;
  std::vector<int64_t> shape(rank);
  for (int64_t& size : shape) in >> size;
  const Layout dst = read_side(in, shape, DType::Float8_e4m3fn, dst_bytes);
  const Layout src =
      read_side(in, shape, dst.element.width() == 1 ? dst.element.dtype : DType::Byte, src_bytes);
  plan_copy({dst, src, dst.count()}, {}, [&](const Plan& only) { plan = only; });
  cuda::choose_walk(plan, {});
}

std::vector<cuda::TileShape> candidates_of(const Plan& plan, const cuda::DeviceFacts& device) {
  const auto dst = cuda::PlanSide::dst(plan);
  const auto src = cuda::PlanSide::src(plan);
  std::vector<cuda::TileShape> shapes;
  cuda::for_each_candidate(dst, src, {}, device, [&](cuda::TileShape shape, int most_threads) {
    for (; shape.threads <= most_threads && cuda::fits(dst, src, shape); shape.threads *= 2)
      shapes.push_back(cuda::with_cache_hints(dst, src, shape));
    return !shapes.empty();
  });
  return shapes;
}

std::string name_of(const cuda::TileShape& shape) {
  std::ostringstream name;
  for (const int steps : shape.steps) name << steps << 'x';
  name << "h" << shape.halo << "l" << shape.lanes << "t" << shape.threads << "o"
       << static_cast<int>(shape.order) << "p" << shape.prefetch << "e" << shape.touch_edges;
  return name.str();
}

void write(std::ostream& out, const cuda::DeviceFacts& device) {
  out << device.multiprocessors << ' ' << device.resident_threads << ' ' << device.shared_bytes
      << ' ' << device.reserved_shared_bytes << ' ' << device.cycles_per_microsecond << ' '
      << device.bytes_per_microsecond << '\n';
}

bool read(std::istream& in, cuda::DeviceFacts& device) {
  in >> device.multiprocessors >> device.resident_threads >> device.shared_bytes >>
      device.reserved_shared_bytes >> device.cycles_per_microsecond >> device.bytes_per_microsecond;
  return !in.fail();
}

void write(std::ostream& out, const Sample& sample) {
  out << sample.layout << '\n'
      << sample.flat << ' ' << sample.strided << ' ' << sample.tiles.size();
  for (const auto& [name, time] : sample.tiles) out << ' ' << name << ' ' << time;
  out << '\n';
}

bool read(std::istream& in, Sample& sample) {
  size_t count = 0;
  std::getline(in >> std::ws, sample.layout) >> sample.flat >> sample.strided >> count;
  sample.tiles.clear();
  for (std::string name; count > 0 && in >> name; --count) in >> sample.tiles[name];
  return !in.fail();
}

}  // namespace blit::fit
