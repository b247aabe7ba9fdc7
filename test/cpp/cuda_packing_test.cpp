// Packed values come back by the GPU's kernel on the host, and by every route.
#include "test/cpp/cuda_on_host.h"
// The shim must come first.
#include <gtest/gtest.h>

#include "csrc/cpu/packing.h"
#include "csrc/cuda/unpack.cuh"
#include "csrc/lists/unpack.h"
#include "test/cpp/fake_runtime.h"

namespace blit::test {
namespace {

// Both end where their allocations do, for AddressSanitizer.
struct PackedSample {
  Bytes values;
  Bytes packed;

  PackedSample(Random& random, int64_t count) : values(random.bytes(2 * count)) {
    int64_t odds = 1;
    for (int64_t i = 0; i < count; ++i) {
      if (i % packing::kSlabCount == 0) odds = random.pick({1, 3, 30, 1 << 30});
      if (!random.one_in(odds)) values[2 * i + 1] = (values[2 * i + 1] & 0x80) | (60 + i % 3);
    }
    const cpu::Packer packer(address_of(values.data()), count, serial_for);
    packed.resize(packer.bytes());
    packer.write(address_of(packed.data()), serial_for);
  }

  const int64_t* starts() const { return pointer_at<const int64_t>(address_of(packed.data())) + 1; }
};

TEST(Packing, TheKernelGivesEveryBitBack) {
  Random random(1);
  int shrunk = 0;
  for (const int count : {1, 999, 1024, 1025, 3000, 4096, 4097, 9001, 20000, 65535, 65536 + 5003}) {
    const PackedSample sample(random, count);
    shrunk += sample.packed.size() < sample.values.size() ? 1 : 0;
    Bytes actual(sample.values.size());
    packing::SlabRun run{address_of(actual.data()), address_of(sample.packed.data()), count, {}};
    std::copy_n(sample.starts(), packing::slabs_of(count) + 1, run.starts);
    cuda::launch_unpacking(run, {nullptr, {}});
    ASSERT_TRUE(actual == sample.values) << count;
  }
  EXPECT_GE(shrunk, 4);
}

TEST(Packing, AListArrivesByEveryRoute) {
  Random random(2);
  for (int i = 0; i < 12; ++i) {
    FakeRuntime runtime(random);
    runtime.has_rings = !random.one_in(5);
    std::deque<PackedSample> samples;
    std::deque<Bytes> dsts;
    std::vector<Unpacking> entries;
    for (int k = 0; k < 3; ++k) {
      const int64_t count = 1 + random.below(3 * packing::kSlabCount);
      const int64_t step = random.pick({2, 2, 4});
      const Site site{kHost, random.pick({Memory::Pageable, Memory::Pinned})};
      const Site dst_site = Site::plain(random.pick({0, 0, 1, kHost}));
      const PackedSample& sample = samples.emplace_back(random, count);
      runtime.place(sample.packed, site);
      runtime.place(dsts.emplace_back(count * step), dst_site);
      entries.push_back({{address_of(dsts.back().data()), {DType::BFloat16}, {{count, step}}},
                         dst_site,
                         address_of(sample.packed.data()),
                         site,
                         sample.starts()});
    }
    Limits limits = tiny_limits(random);
    limits.plan = {};
    limits.pinned_chunk_bytes = random.pick({1, 250'000});
    Executor executor(runtime, limits);
    unpack(executor, entries, false);
    runtime.end_call();
    for (size_t k = 0; k < entries.size(); ++k) {
      const Layout& dst = entries[k].dst;
      for (int64_t at = 0; at < dst.count(); ++at)
        ASSERT_EQ(std::memcmp(pointer_at(dst.address_at(at)), &samples[k].values[2 * at], 2), 0)
            << i;
    }
  }
}

}  // namespace
}  // namespace blit::test
