#include "csrc/cuda/tile/cache.h"

#include <string_view>
#include <unordered_map>

#include "csrc/cuda/tile/choice.h"

namespace blit::cuda {
namespace {

constexpr size_t kMaxEntries = 256;  // Under a megabyte for each thread that copies.

// All that a launch depends on.
class Key {
 public:
  Key(const Plan& plan, const Tuning& tuning) {
    add(plan.action);
    add(plan.dst_width());
    add(plan.src_width());
    add(plan.dst % kSectorBytes);
    add(plan.src % kSectorBytes);
    add(tuning.max_tile_bytes);
    add(tuning.max_tile_threads);
    for (const JointAxis& axis : plan.axes) add(axis);
  }

  std::string_view bytes() const { return {bytes_, size_}; }

 private:
  template <class T>
  void add(const T& value) {
    std::memcpy(bytes_ + size_, &value, sizeof(T));
    size_ += sizeof(T);
  }

  char bytes_[8 * sizeof(int64_t) + kMaxRank * sizeof(JointAxis)];
  size_t size_ = 0;
};

// Lets a view look up a string, so that a hit allocates nothing.
struct KeyHash : std::hash<std::string_view> {
  using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name.
};

}  // namespace

const std::optional<TileLaunch>& cached_tiles(const Plan& plan, const Tuning& tuning) {
  thread_local std::unordered_map<std::string, std::optional<TileLaunch>, KeyHash, std::equal_to<>>
      cache;
  const Key key(plan, tuning);
  if (const auto found = cache.find(key.bytes()); found != cache.end()) return found->second;
  if (cache.size() == kMaxEntries) cache.clear();
  const PlanSide dst = PlanSide::dst(plan);
  const PlanSide src = PlanSide::src(plan);
  std::optional<TileLaunch> tiles;
  if (const std::optional<TileShape> shape = choose_tile(dst, src, tuning)) {
    tiles.emplace(dst, src, *shape);
  }
  return cache.emplace(key.bytes(), tiles).first->second;
}

}  // namespace blit::cuda
