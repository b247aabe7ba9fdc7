#include "csrc/host/first_touch.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "csrc/host/huge_pages.h"
#include "csrc/host/transfer_threads.h"

namespace blit {
namespace {

// MADV_POPULATE_READ and MADV_POPULATE_WRITE of Linux 5.14, which older headers lack.
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;
constexpr int kCollapse = 25;  // MADV_COLLAPSE of Linux 6.1.

constexpr int64_t kHugePageBytes = 2 << 20;

int64_t page_bytes() { return sysconf(_SC_PAGESIZE); }
Address page_of(Address address) { return address & -page_bytes(); }

int64_t faults_so_far() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

}  // namespace

bool looks_untouched(Span span, Use use) {
  const Address middle = span.begin + span.bytes() / 2;
  unsigned char resident = 1;
  mincore(pointer_at(page_of(middle)), 1, &resident);
  if ((resident & 1) == 0 || use == Use::Write) return (resident & 1) == 0;
  // A cached file counts as resident before this process has mapped its pages.
  const int64_t before = faults_so_far();
  madvise(pointer_at(page_of(middle)), 1, kPopulateRead);
  return faults_so_far() > before;
}

bool prepare_new_memory(Span span, int64_t written_bytes) {
  if (written_bytes < kHugePageBytes || !is_new_memory(span)) return false;
  if (written_bytes == span.bytes()) prefer_huge_pages(span);
  return true;
}

void fault_in(Span span, Use use) {
  const Address begin = page_of(span.begin);
  // A file that is not cached is then read in large requests, and not a fault's worth at a time.
  if (use == Use::Read) madvise(pointer_at(begin), span.end - begin, MADV_WILLNEED);
  madvise(pointer_at(begin), span.end - begin, use == Use::Read ? kPopulateRead : kPopulateWrite);
}

void* map_shared_memory(int64_t bytes) {
  if (bytes > INT64_MAX / 2) return nullptr;
  // Huge pages need an aligned address, which Linux does not choose for shared memory.
  const int64_t length = round_up(bytes, page_bytes());
  void* const room =
      mmap(nullptr, length + kHugePageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return nullptr;
  const Address begin = round_up(address_of(room), kHugePageBytes);
  if (mmap(pointer_at(begin), length, PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
    munmap(room, length + kHugePageBytes);
    return nullptr;
  }
  munmap(room, begin - address_of(room));
  munmap(pointer_at(begin + length), address_of(room) + kHugePageBytes - begin);

  const auto fault_in_parts = [&](int64_t first, int64_t last) {
    for (Address at = begin + first * kHugePageBytes; first < last; ++first, at += kHugePageBytes) {
      // Most hosts give shared memory huge pages only on this request, and not where it is empty.
      fault_in({at, at + 1}, Use::Write);
      if (at + kHugePageBytes <= begin + length) madvise(pointer_at(at), kHugePageBytes, kCollapse);
      fault_in({at, std::min(at + kHugePageBytes, begin + length)}, Use::Write);
    }
  };
  TransferThreads::shared().parallel_for(ceil_div(length, kHugePageBytes), 1, fault_in_parts);
  return pointer_at(begin);
}

}  // namespace blit
