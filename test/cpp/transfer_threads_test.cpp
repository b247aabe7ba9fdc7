#include "csrc/host/transfer_threads.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <fstream>
#include <future>
#include <list>

#include "csrc/host/core_share.h"
#include "csrc/host/first_touch.h"

namespace blit::test {
namespace {

using Task = TransferThreads::Task;

TEST(TransferThreads, CoverEachItemOnceForManyCallersAtOnce) {
  TransferThreads threads(5);
  const auto caller = [&](int count) {
    std::vector<std::vector<int>> visits(6, std::vector<int>(count));
    for (int round = 0; round < 100; ++round) {
      threads.set_count(1 + (round + count) % 6);
      std::list<Task> tasks;
      for (std::vector<int>& own : visits) {
        tasks.emplace_back(threads, [&] {
          threads.parallel_for(count, 3, [&](int64_t begin, int64_t end) {
            for (int64_t i = begin; i < end; ++i) ++own[i];
          });
        });
      }
      for (Task& task : tasks) task.finish();
    }
    return visits == std::vector(6, std::vector(count, 100));
  };
  std::vector<std::future<bool>> callers;
  for (const int count : {1, 7, 100, 1001})
    callers.push_back(std::async(std::launch::async, caller, count));
  for (std::future<bool>& each : callers) EXPECT_TRUE(each.get());
}

TEST(TransferThreads, AThreadThatIsStuckHoldsUpOnlyItsOwnTask) {
  TransferThreads threads(2);
  std::promise<void> begun;
  std::promise<void> release;
  Task stuck(threads, [&] {
    begun.set_value();
    release.get_future().wait();
  });
  begun.get_future().wait();
  int64_t items = 0;
  Task other(threads, [&] {
    threads.parallel_for(90, 1, [&](int64_t begin, int64_t end) { items += end - begin; });
  });
  other.finish();
  EXPECT_EQ(items, 90);
  release.set_value();
}

TEST(TransferThreads, CallersInTheBackgroundSpareCoresAndTheirLimitsAddUp) {
  using Spared = TransferThreads::SparedCores;
  TransferThreads threads(16);
  {
    const Spared first(threads, 5);
    EXPECT_EQ(threads.working(), 5);
    const Spared second(threads, 5);
    EXPECT_EQ(threads.working(), 10);
    const Spared unlimited(threads);
    EXPECT_EQ(threads.working(), 13);
    threads.set_count(2);
    EXPECT_EQ(threads.working(), 1);
  }
  EXPECT_EQ(threads.working(), 2);
}

TEST(TransferThreads, NoMoreWorkThanAreAllowed) {
  TransferThreads threads(8);
  const TransferThreads::SparedCores spared(threads, 3);
  std::atomic<int> running = 0;
  for (int round = 0; round < 20; ++round) {
    threads.parallel_for(64, 1, [&](int64_t /*begin*/, int64_t /*end*/) {
      EXPECT_LE(++running, 3);
      std::this_thread::sleep_for(std::chrono::microseconds(300));
      --running;
    });
  }
}

TEST(TransferThreads, AnErrorReachesTheCaller) {
  TransferThreads threads(3);
  for (int i = 0; i < 50; ++i) {
    Task task(threads, [&] {
      threads.parallel_for(6, 1, [&](int64_t begin, int64_t /*end*/) {
        if (begin == i % 6) throw std::bad_alloc();
      });
    });
    EXPECT_THROW(task.finish(), std::bad_alloc);
  }
}

TEST(TransferThreads, ATaskThatHasGoneIsNotRunning) {
  TransferThreads threads(3);
  std::atomic<int> running = 0;
  for (int i = 0; i < 300; ++i) {
    {
      const Task task(threads, [&] {
        ++running;
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        --running;
      });
      std::this_thread::sleep_for(std::chrono::microseconds(i % 3 * 30));
    }
    ASSERT_EQ(running, 0);
  }
}

TEST(CoreShare, TheTightestQuotaCounts) {
  const std::filesystem::path root = testing::TempDir() + "blit-" + std::to_string(getpid());
  const auto write = [&](const std::string& file, const char* text) {
    create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  EXPECT_EQ(cgroup_cores(root), std::nullopt);
  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cores(root), std::nullopt);
  write("sys/fs/cgroup/pod/cpu.max", "650000 100000\n");
  EXPECT_EQ(cgroup_cores(root), 6);
  write("sys/fs/cgroup/cpu.max", "50000 100000\n");
  EXPECT_EQ(cgroup_cores(root), 1);
  write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/hidden\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_cores(root), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(cgroup_cores(root), 3);
  remove_all(root);
}

TEST(CoreShare, CoresAreDividedOnce) {
  EXPECT_EQ(share_of_cores(128, 128, {}, 8), 16);
  EXPECT_EQ(share_of_cores(64, 128, {}, 8), 16);  // Bound to a node, with three others.
  EXPECT_EQ(share_of_cores(16, 128, {}, 8), 16);  // Bound to cores of its own.
  EXPECT_EQ(share_of_cores(16, 128, 32, 8), 4);
  EXPECT_EQ(share_of_cores(2, 128, {}, 1), 2);
  EXPECT_EQ(share_of_cores(2, 2, {}, 8), 1);
}

TEST(FirstTouch, TellsNewMappingsFromUsedOnesAndChangesNoByte) {
  constexpr int64_t kBytes = 8 << 20;
  const int file = memfd_create("cached", 0);
  const std::string contents(kBytes, 'x');
  ASSERT_EQ(write(file, contents.data(), kBytes), kBytes);
  for (const Use use : {Use::Read, Use::Write}) {
    void* const data = use == Use::Read ? mmap(nullptr, kBytes, PROT_READ, MAP_PRIVATE, file, 0)
                                        : mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (madvise(data, 1, 22) != 0) GTEST_SKIP() << "needs MADV_POPULATE_READ of Linux 5.14";
    const Span span{address_of(data) + 5, address_of(data) + kBytes - 5};
    EXPECT_TRUE(looks_untouched(span, use));
    fault_in(span, use);
    EXPECT_FALSE(looks_untouched({span.begin + kBytes / 2, span.end}, use));
    EXPECT_TRUE(std::string_view(static_cast<char*>(data), kBytes) ==
                (use == Use::Read ? contents : std::string(kBytes, 0)));
    munmap(data, kBytes);
  }
  close(file);
}

TEST(FirstTouch, SharedMemoryHasItsSizeAndIsZero) {
  for (const int64_t bytes : {1, 2 << 20, (5 << 20) + 77}) {
    char* const data = static_cast<char*>(map_shared_memory(bytes));
    EXPECT_EQ(std::count(data, data + bytes, 0), bytes);
    data[bytes - 1] = 1;
    EXPECT_EQ(munmap(data, bytes), 0);
  }
  EXPECT_EQ(map_shared_memory(int64_t{1} << 60), nullptr);
}

}  // namespace
}  // namespace blit::test
