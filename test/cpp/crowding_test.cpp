#include "csrc/host/crowding.h"

#include <gtest/gtest.h>

namespace blit::test {
namespace {

using Effort = TransferThreads::Effort;
using std::chrono::microseconds;

constexpr Effort kHelped{microseconds(200), microseconds(150), 10, 100};
constexpr Effort kLeftAlone{microseconds(1600), microseconds(1500), 100, 100};
constexpr Effort kHeldUp{microseconds(4000), microseconds(150), 10, 100};

int transfers_set_aside(Crowding& crowding) {
  int count = 0;
  while (crowding.steps_aside(1000)) ++count;
  return count;
}

TEST(Crowding, StepsAsideForAWhileAfterBadTransfersInARow) {
  Crowding crowding;
  for (const Effort& effort : {kLeftAlone, kHeldUp, kHelped, kLeftAlone, kHeldUp})
    crowding.judge(effort, 1000, 3);
  EXPECT_EQ(transfers_set_aside(crowding), 0);
  crowding.judge(kHeldUp, 1000, 3);
  EXPECT_FALSE(crowding.steps_aside(1 << 20)) << "a far larger transfer is worth a try";
  EXPECT_EQ(transfers_set_aside(crowding), 72);
}

TEST(Crowding, OneGoodTransferEndsIt) {
  Crowding crowding;
  crowding.judge(kHeldUp, 1000, 1);
  ASSERT_TRUE(crowding.steps_aside(1000));
  crowding.judge(kHelped, 1000, 1);
  EXPECT_FALSE(crowding.steps_aside(1000));
}

TEST(Crowding, AnEffortCountsThePartsOfItsOwnTasks) {
  TransferThreads threads(3);
  TransferThreads::take_effort();
  for (int i = 0; i < 5; ++i) {
    TransferThreads::Task(threads, [&] {
      threads.parallel_for(4, 1, [](int64_t, int64_t) {});
    }).finish();
  }
  const Effort effort = TransferThreads::take_effort();
  EXPECT_EQ(effort.all_parts, 20);
  EXPECT_LE(effort.own_parts, effort.all_parts);
  EXPECT_LE(effort.on_own_parts, effort.in_all);
  EXPECT_EQ(TransferThreads::take_effort().all_parts, 0);
}

}  // namespace
}  // namespace blit::test
