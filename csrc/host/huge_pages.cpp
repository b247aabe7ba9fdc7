#include "csrc/host/huge_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <iterator>
#include <optional>

namespace blit {
namespace {

// The mapping that glibc's malloc made for this span alone. It describes one in the two words
// before the block. Other allocators' words, or data, do not pass for that.
__attribute__((no_sanitize("address", "thread"))) std::optional<Span> own_mapping(Span span) {
  constexpr int64_t kHeaderBytes = 2 * sizeof(int64_t);
  constexpr int64_t kIsMapped = 2;
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t lead = span.begin % page - kHeaderBytes;
  if (span.bytes() < kMinHugePageSpanBytes || lead < 0 || lead % kHeaderBytes != 0) return {};
  const Address header = span.begin - kHeaderBytes;
  const auto* const words = pointer_at<const int64_t>(header);
  if (words[0] != lead || words[1] < 0 || words[1] > span.bytes() + 2 * page) return {};
  const Span mapping{header - lead, header + words[1] - kIsMapped};
  if (mapping.end % page != 0 || mapping.end < span.end) return {};
  return mapping;
}

// Counting takes milliseconds, so it is done once in many gigabytes.
bool has_mappings_to_spare() {
  constexpr int64_t kRequestsPerCount = 512;
  constexpr int64_t kMostMappings = 8192;
  static std::atomic<int64_t> requests;
  static std::atomic<bool> has_some = true;
  if (++requests % kRequestsPerCount == 0) {
    std::ifstream maps("/proc/self/maps");
    has_some = std::count(std::istreambuf_iterator<char>(maps), {}, '\n') < kMostMappings;
  }
  return has_some;
}

}  // namespace

bool may_have_huge_pages(Span span) { return own_mapping(span) && has_mappings_to_spare(); }

bool prefer_huge_pages(Span span) {
  const std::optional<Span> mapping = own_mapping(span);
  return mapping && has_mappings_to_spare() &&
         madvise(pointer_at(mapping->begin), mapping->bytes(), MADV_HUGEPAGE) == 0;
}

}  // namespace blit
