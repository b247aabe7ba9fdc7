// Paged caches over every mix of sites, with the steps in random legal orders.
#include "csrc/indexed/blocks.h"

#include <gtest/gtest.h>

#include <numeric>

#include "test/cpp/fake_runtime.h"

namespace blit::test {
namespace {

struct Cache {
  Bytes memory;
  BlockSide side;

  // A block is as a Sample is. The blocks lie one after another, or else element beside element.
  Cache(Random& random, const Shape& shape, DType dtype, int64_t blocks, Site site) {
    const Sample sample(random, shape, dtype);
    side = {sample.layout, {blocks, std::ssize(sample.memory)}, site};
    side.block.data = 0;
    if (random.one_in(3)) {
      side.blocks.stride = width_of(dtype);
      for (Axis& axis : side.block.axes) axis.stride *= blocks;
    }
    memory = random.bytes(side.whole().span().end);
    side.block.data = address_of(memory.data());
  }

  Layout block_in(const Bytes& twin, int64_t index) const {
    Layout block = side.block;
    block.data = address_of(twin.data()) + index * side.blocks.stride;
    return block;
  }
};

TEST(Blocks, GiveTheResultOfTheLoopInAnyLegalOrder) {
  constexpr int64_t kBlocks = 12;
  Random random(1);
  std::set<std::string> routes;
  for (int i = 0; i < 600; ++i) {
    FakeRuntime runtime(random);
    runtime.peers = random.pick({PeerAccess::Direct, PeerAccess::None});
    if (random.one_in(4)) runtime.closed_gpus = {random.pick({0, 1})};
    const bool tiny = i % 10 != 0;
    const Limits limits = tiny ? tiny_limits(random) : Limits{};
    Executor executor(runtime, limits);

    std::vector<int64_t> indices(kBlocks);
    std::iota(indices.begin(), indices.end(), 0);
    for (int64_t k = 0; k < kBlocks; ++k) std::swap(indices[k], indices[random.below(k + 1)]);
    const int64_t entries = 1 + random.below(kBlocks);
    indices.resize(entries);
    for (int64_t k = 0; k < entries; ++k) indices.push_back(random.below(kBlocks));
    indices[random.below(2 * entries)] = random.pick<int64_t>({-1, kBlocks});
    const Address table = address_of(indices.data());

    const auto pick_site = [&] {
      return random.pick({Site::gpu(0), Site::gpu(1), Site{}, Site{}, Site{kHost, Memory::Pinned}});
    };
    const Site to = pick_site();
    const Site from = pick_site();
    const Shape shape = random.shape(tiny ? 60 : 20'000);
    const Cache dst(random, shape, random.pick({DType::Float, DType::Short}), kBlocks, to);
    const Cache src(random, shape, DType::Float, kBlocks, from);
    std::deque<Cache> caches;  // Copies of those two, so that the layers share their launches.
    const auto add_cache = [&](const Cache& like) -> Cache& {
      Cache& cache = caches.emplace_back(like);
      if (tiny) cache.memory = random.bytes(std::ssize(like.memory));
      cache.side.block.data = address_of(cache.memory.data());
      runtime.place(cache.memory, cache.side.site);
      return cache;
    };

    std::vector<Layer> layers;
    std::vector<std::pair<const Cache*, Bytes>> expected;
    std::set<int> devices;
    bool in_place = false;
    for (int64_t layer = random.below(tiny ? 9 : 2); layer >= 0; --layer) {
      const Cache& into = add_cache(dst);
      const Cache& out_of = random.one_in(8) ? into : add_cache(src);
      in_place |= &into == &out_of;
      add_index_devices(executor, layers.emplace_back(Layer{into.side, out_of.side}), devices);
      Bytes& after = expected.emplace_back(&into, into.memory).second;
      for (int64_t k = 0; k < entries; ++k) {
        const auto [low, high] = std::minmax(indices[k], indices[entries + k]);
        if (low < 0 || high >= kBlocks) continue;
        plan_copy({into.block_in(after, indices[k]),
                   out_of.block_in(out_of.memory, indices[entries + k]), into.side.block.count()},
                  {}, [](const Plan& plan) { cpu::run(plan, serial_for); });
      }
    }
    BlockIndices located{entries, {}};
    for (const int device : devices) located.by_device[device] = table;
    copy_blocks(executor, layers, located, random.one_in(2));
    runtime.end_call();
    runtime.drain({0});
    runtime.drain({1});

    SCOPED_TRACE("case " + std::to_string(i) + ", " + runtime.route);
    if (!runtime.route.empty()) routes.insert(runtime.route);  // Every entry may be skipped.
    ASSERT_TRUE(runtime.idle());
    for (const auto& [cache, after] : expected) ASSERT_EQ(cache->memory, after);
    for (const auto& [device, bytes] : runtime.scratch_bytes) {
      ASSERT_TRUE(in_place || bytes <= limits.slots * limits.pinned_chunk_bytes);
    }
  }
  EXPECT_EQ(routes, (std::set<std::string>{"cpu", "gpu", "host relay", "mapped kernel",
                                           "peer kernel", "ring"}));
}

}  // namespace
}  // namespace blit::test
