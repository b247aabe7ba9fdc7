// The index logic of the kernels for lists and paged caches, run on the host.
#include "test/cpp/cuda_on_host.h"
// The shim must come first.
#include <gtest/gtest.h>

#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/indexed/indexed.cuh"
#include "csrc/cuda/lists/batch.cuh"
#include "test/cpp/samples.h"

namespace blit::test {
namespace {

const cuda::Tuning kSmallBlocks{.batch_threads = 32, .link_blocks = 3};
const cuda::Launcher kLauncher{nullptr, kSmallBlocks};

TEST(CudaBatch, RunsOfAnyAlignmentSpanSeveralTables) {
  Random random(1);
  std::vector<Bytes> dsts;
  std::vector<Bytes> srcs;
  std::vector<Bytes> expected;
  Batch batch;
  for (int i = 0; i < cuda::kRunsPerLaunch + 50; ++i) {
    const int64_t count = 1 + random.below(i % 50 == 0 ? 3000 : 40);
    const int64_t dst_skip = random.below(20);
    const int64_t src_skip = random.below(20);
    const Bytes& dst = dsts.emplace_back(random.bytes(dst_skip + count));
    const Bytes& src = srcs.emplace_back(random.bytes(src_skip + count));
    std::copy_n(src.begin() + src_skip, count, expected.emplace_back(dst).begin() + dst_skip);
    batch.runs.push_back({address_of(&dst[dst_skip]), address_of(&src[src_skip]), count});
  }
  cuda::launch_runs(batch, cuda::CopyBits<1>{}, true, kLauncher);
  EXPECT_TRUE(dsts == expected);
}

TEST(CudaBatch, BoxesAreTransposed) {
  const Bytes src{1, 2, 3, 4, 5, 6};
  std::vector<Bytes> dsts(cuda::kBoxesPerLaunch + 1, Bytes(6));
  Batch batch;
  for (Bytes& dst : dsts)
    batch.boxes.push_back(
        {address_of(dst.data()), address_of(src.data()), 6, 2, {2, 3}, {1, 2}, {3, 1}});
  cuda::launch_boxes(batch, cuda::CopyBits<1>{}, kLauncher);
  EXPECT_EQ(dsts, std::vector(dsts.size(), Bytes{1, 4, 2, 5, 3, 6}));
}

TEST(CudaBatch, IndexedBlocksSkipInvalidEntries) {
  Random random(2);
  const std::vector<int64_t> to{3, -1, 0, 1, 4};
  const std::vector<int64_t> from{1, 0, 1, 9, 2};
  for (const int64_t step : {1, 2}) {
    constexpr int64_t kBlock = 75;  // Bytes, so that the blocks are aligned in every way.
    std::vector<Bytes> dsts(cuda::kLayersPerLaunch + 2, Bytes(4 * kBlock * step));
    std::vector<Bytes> expected = dsts;
    std::vector<Bytes> srcs;
    std::vector<LayerOrigin> layers;
    for (size_t layer = 0; layer < dsts.size(); ++layer) {
      const Bytes& src = srcs.emplace_back(random.bytes(3 * kBlock));
      layers.push_back({address_of(dsts[layer].data()) - 1, address_of(src.data()) - 1});
      for (int64_t i = 0; i < kBlock; ++i) {
        expected[layer][(3 * kBlock + i) * step] = expected[layer][i * step] = src[kBlock + i];
      }
    }
    const Pair block{{1, {}, {{kBlock, step}}}, Layout::contiguous(1, {}, kBlock), kBlock};
    plan_copy(block, {}, [&](Plan& plan) {
      cuda::choose_walk(plan, {});
      const IndexedCopy copy{plan,
                             {address_of(to.data()), 4, kBlock * step, false},
                             {address_of(from.data()), 3, kBlock, false},
                             5,
                             layers};
      cuda::launch_indexed(copy, cuda::CopyBits<1>{}, true, kLauncher);
    });
    EXPECT_TRUE(dsts == expected) << "step " << step;
  }
}

}  // namespace
}  // namespace blit::test
