#include "csrc/cuda/tile/cache.h"

#include <string_view>
#include <unordered_map>

#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/tile/choice.h"

namespace blit::cuda {
namespace {

constexpr size_t kMaxEntries = 256;  // Under a megabyte for each thread that copies.

// All that a launch depends on.
class Key {
 public:
  Key(const Plan& plan, const Tuning& tuning, const DeviceFacts& device) {
    add(address_of(&device));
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

struct Known {
  int64_t elements = 0;  // That have gone without tiles.
  bool was_searched = false;
  std::unique_ptr<TileLaunch> tiles;
};

// Lets a view look up a string, so that a hit allocates nothing.
struct KeyHash : std::hash<std::string_view> {
  using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name.
};

}  // namespace

const TileLaunch* cached_tiles(const Plan& plan, const Tuning& tuning, const DeviceFacts& device,
                               const std::function<bool()>& will_be_replayed) {
  constexpr int64_t kScatteredLoss = 4;  // As a multiple of other elements'.
  thread_local std::unordered_map<std::string, Known, KeyHash, std::equal_to<>> cache;
  const Key key(plan, tuning, device);
  auto found = cache.find(key.bytes());
  if (found == cache.end()) {
    if (cache.size() == kMaxEntries) cache.clear();
    found = cache.try_emplace(std::string(key.bytes())).first;
  }
  Known& known = found->second;
  if (known.was_searched) return known.tiles.get();
  known.elements += plan.count * (scatters(plan) ? kScatteredLoss : 1);
  if (known.elements < tuning.search_elements && !will_be_replayed()) return nullptr;
  const PlanSide dst = PlanSide::dst(plan);
  const PlanSide src = PlanSide::src(plan);
  if (const std::optional<TileShape> shape = choose_tile(dst, src, tuning, device))
    known.tiles = std::make_unique<TileLaunch>(dst, src, *shape);
  known.was_searched = true;
  return known.tiles.get();
}

}  // namespace blit::cuda
