// Scaled casts over every route, with the steps in random legal orders.
#include <gtest/gtest.h>

#include <set>

#include "csrc/core/philox.h"
#include "test/cpp/scaled_samples.h"

namespace blit::test {
namespace {

// From the known answers of Random123, the library of its authors.
TEST(Philox, GivesThePublishedAnswers) {
  const auto words = [](PhiloxWords x) { return std::vector{x.a, x.b, x.c, x.d}; };
  EXPECT_EQ(words(philox({0, 0, 0, 0}, 0)),
            words({0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
  EXPECT_EQ(words(philox({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}, 0x299F31D0A4093822)),
            words({0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}));
}

TEST(ScaledRoutes, GiveTheSameBitsAsTheHost) {
  Random random(1);
  std::set<std::string> routes;
  for (int i = 0; i < 500; ++i) {
    FakeRuntime runtime(random);
    runtime.peers = random.pick({PeerAccess::Direct, PeerAccess::None});
    if (random.one_in(4)) runtime.closed_gpus = {random.pick({0, 1})};
    ScaledSamples samples(random, runtime);
    Site to = Site::gpu(0);
    Site from = random.pick({Site::gpu(0), Site::gpu(1), Site{kHost, Memory::Pinned}, Site{}});
    if (random.one_in(2)) std::swap(to, from);
    const Shape shape = random.shape(1500);
    const Side dst =
        samples.side(shape, random.pick({DType::Char, DType::BFloat16, DType::Float}), to);
    Side src = samples.side(shape, random.pick({DType::Byte, DType::Half, DType::Float}), from);
    if (random.one_in(6)) src.axes.back().stride = 0;
    Converting work = samples.converting(dst, src, from.on_host() ? to.device : from.device);
    work.non_blocking = random.one_in(2);
    const Bytes expected = converted_on_host(work, samples.memory_of(dst));

    Limits limits = tiny_limits(random);
    limits.plan.max_count = random.pick({300, 1 << 30});
    Executor executor(runtime, limits);
    convert(executor, work);
    routes.insert(runtime.route);
    runtime.end_call();
    runtime.drain({0});
    runtime.drain({1});
    ASSERT_TRUE(samples.memory_of(dst) == expected) << "case " << i << ", " << runtime.route;
  }
  EXPECT_EQ(routes, (std::set<std::string>{"gpu", "host relay", "mapped kernel", "peer kernel",
                                           "pinned pipeline", "ring"}));
}

}  // namespace
}  // namespace blit::test
