// The planner, the tile geometry and the overlap test, at sizes and strides up to the end of int64.
// No memory lies behind the addresses, so the checks are on addresses alone.
#include <fuzzer/FuzzedDataProvider.h>

#include <array>
#include <cstdio>
#include <numeric>

#include "csrc/core/overlap.h"
#include "csrc/core/planner.h"
#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/tile/cache.h"
#include "test/cpp/brute_force.h"

#define REQUIRE(condition) \
  ((condition) ? void() : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

namespace blit::fuzz {
namespace {

using Wide = __int128;

class Input {
 public:
  Input(const uint8_t* data, size_t size) : data_(data, size) {}

  bool flag() { return data_.ConsumeBool(); }
  int64_t below(int64_t limit) { return data_.ConsumeIntegralInRange<int64_t>(0, limit - 1); }

  // Every magnitude is as likely as any other, and so are the numbers just under a power of two.
  int64_t number() {
    const int64_t most = INT64_MAX >> (62 - below(63));
    return most - below(flag() ? most : std::min<int64_t>(most, 3));
  }

  Element element() { return {raw_dtype(1 << below(5))}; }

  // As a tensor's is, it is within int64 in its count and its last address.
  Layout any_layout(Element element) {
    Layout layout{flag() ? below(64) : number() / 2, element, {}};
    for (int64_t rank = below(kMaxRank); rank > 0; --rank) {
      const int64_t size = flag() ? 2 + below(8) : number();
      add_if_it_fits(layout, size, Wide{flag() ? below(40) : number()} * element.width());
    }
    return layout;
  }

  // Padded and permuted, so that its elements are distinct.
  Layout nested_layout(Element element, const Axes& shape) {
    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    for (size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[i - 1 - below(i)]);
    Axes axes = shape;
    Wide stride = element.width();
    for (const int axis : order) {
      if (flag()) stride += Wide{number()} * element.width();
      if (stride > INT64_MAX) return {0, element, {}};
      axes[axis].stride = static_cast<int64_t>(stride);
      stride *= axes[axis].size;
    }
    Layout layout{below(64), element, {}};
    for (const Axis& axis : axes) add_if_it_fits(layout, axis.size, axis.stride);
    return layout;
  }

 private:
  static void add_if_it_fits(Layout& layout, int64_t size, Wide stride) {
    if (stride <= INT64_MAX && Wide{layout.count()} * size <= INT64_MAX &&
        layout.span().end + (size - 1) * stride <= INT64_MAX) {
      layout.add_outer_axis(size, static_cast<int64_t>(stride));
    }
  }

  FuzzedDataProvider data_;
};

// The row-major position of the element of a nested layout that has this byte.
int64_t position_of(const Layout& layout, Address byte) {
  std::vector<std::array<int64_t, 3>> axes;
  int64_t weight = 1;
  for (const Axis& axis : layout.axes) {
    axes.push_back({axis.stride, axis.size, weight});
    weight *= axis.size;
  }
  std::sort(axes.rbegin(), axes.rend());
  int64_t offset = byte - layout.data;
  int64_t position = 0;
  for (const auto& [stride, size, its_weight] : axes) {
    REQUIRE(offset >= 0 && offset / stride < size);
    position += offset / stride * its_weight;
    offset %= stride;
  }
  REQUIRE(offset >= 0 && offset < layout.element.width());
  return position;
}

void check_element(const Pair& pair, const Plan& plan, int64_t index) {
  Address dst = plan.dst;
  Address src = plan.src;
  if (plan.walk == Walk::Reshape) src = Layout{src, {}, plan.src_axes}.address_at(index);
  for (const JointAxis& axis : plan.axes) {
    dst += index % axis.size * axis.dst_stride;
    src += index % axis.size * axis.src_stride;
    index /= axis.size;
  }
  const int64_t position = position_of(pair.dst, dst);
  REQUIRE(position < pair.count);
  REQUIRE(src - pair.src.address_at(position) == dst - pair.dst.address_at(position));
}

void check_tiles(const Plan& plan) {
  static constexpr cuda::DeviceFacts kGpu{132, 2048, 228 << 10, 1024, 1980, 3.35e6F};
  const cuda::TileLaunch* tiles = cuda::cached_tiles(plan, {}, kGpu, [] { return true; });
  if (tiles == nullptr) return;
  REQUIRE(tiles->blocks <= plan.count && tiles->shared_bytes <= cuda::kMaxTileSharedBytes);
  // The last tile must start inside the tensor, and be the last along each cut.
  cuda::TileGrid grid = tiles->grid;
  grid.origin = {0, 0};
  const cuda::Tile last = grid.locate(static_cast<uint32_t>(tiles->blocks - 1));
  REQUIRE(last.is_last && last.origin.src < tiles->moves[0].end);
  REQUIRE(last.missing[0] == grid.missing[0] && last.missing[1] == grid.missing[1]);
  REQUIRE(last.has_of(tiles->moves[0].store.run_bytes) > 0);
  REQUIRE(tiles->threads % cuda::kWarp == 0 && tiles->threads <= cuda::kMaxTileThreads);
}

void check_plans(Input& input) {
  struct Enough {};  // Huge work has billions of plans.
  const bool swaps = input.flag();
  const Layout src = input.any_layout(input.element());
  const Layout dst = input.nested_layout(swaps ? src.element : input.element(),
                                         input.flag() ? src.axes : input.any_layout({}).axes);
  const int64_t most = std::min(dst.count(), src.count());
  const Pair pair{dst, src, most - (input.flag() ? input.below(most) : 0)};
  const PlanLimits limits;
  const auto walks = input.flag() ? cuda::WalkLimits{.min_tile_count = 1} : cuda::WalkLimits{};
  int plans = 0;
  Wide bytes = 0;
  try {
    (swaps ? plan_swap : plan_copy)(pair, limits, [&](Plan& plan) {
      cuda::choose_walk(plan, walks);
      REQUIRE(plan.count <= limits.max_count || plan.walk == Walk::Reshape);
      for (const int64_t index : {int64_t{0}, input.below(plan.count), plan.count - 1}) {
        check_element(pair, plan, index);
      }
      if (plan.walk == Walk::Tile) check_tiles(plan);
      bytes += Wide{plan.count} * plan.dst_width();
      if (++plans == 64) throw Enough{};
    });
    REQUIRE(bytes == Wide{pair.count} * dst.element.width());
  } catch (const Enough&) {
  }
  REQUIRE(self_overlap(dst) == Overlap::No);
}

void check_answer(Overlap answer, bool truth) {
  REQUIRE(answer == Overlap::Unknown || (answer == Overlap::Yes) == truth);
}

void check_overlap(Input& input) {
  constexpr int64_t kBruteForceCount = 64;
  const Layout a = input.any_layout(input.element());
  Layout b = input.any_layout(input.element());
  const int64_t count = 1 + input.below(std::min(a.count(), b.count()));

  // Where nothing can be counted, moving one element of b onto one of a gives a known answer.
  const Wide shift = Wide{a.address_at(input.below(count))} - b.address_at(input.below(count));
  if (input.flag() && b.data + shift >= 0 && b.span().end + shift <= INT64_MAX) {
    b.data += static_cast<int64_t>(shift);
    check_answer(overlap(a, b), true);
    check_answer(prefix_overlap(a, b, count), true);
  }
  const Overlap between = overlap(a, b);
  const Overlap within = self_overlap(a);
  if (between != Overlap::Unknown) check_answer(overlap(b, a), between == Overlap::Yes);
  if (between == Overlap::No) check_answer(prefix_overlap(a, b, count), false);
  if (Wide{a.count()} * a.element.width() > a.span().bytes()) check_answer(within, true);
  if (std::max(a.count(), b.count()) > kBruteForceCount) return;

  REQUIRE(between != Overlap::Unknown && within != Overlap::Unknown);
  check_answer(between, test::share_a_byte(a, a.count(), b, b.count()));
  check_answer(within, test::repeats_a_byte(a));
}

}  // namespace
}  // namespace blit::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  blit::fuzz::Input input(data, size);
  input.flag() ? blit::fuzz::check_plans(input) : blit::fuzz::check_overlap(input);
  return 0;
}
