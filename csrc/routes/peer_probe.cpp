#include "csrc/routes/peer_probe.h"

#include <algorithm>
#include <chrono>
#include <random>

namespace blit {
namespace {

constexpr int64_t kProbeWords = 1024;
constexpr int64_t kProbeBytes = kProbeWords * sizeof(uint32_t);

std::optional<bool> delivers_from(Executor& executor, int near, int far) {
  Runtime& runtime = executor.runtime();
  const Address host = runtime.allocate({kHost, Memory::Pinned}, 2 * kProbeBytes);
  const Address here = runtime.allocate(Site::gpu(near), 2 * kProbeBytes);
  const Address there = runtime.allocate(Site::gpu(far), 2 * kProbeBytes);
  if (!runtime.reaches(near, there)) return std::nullopt;

  // A new pattern each time, so that what an earlier probe left in reused memory cannot pass.
  auto* const sent = pointer_at<uint32_t>(host);
  std::generate_n(sent, kProbeWords,
                  std::minstd_rand(std::chrono::steady_clock::now().time_since_epoch().count()));
  const auto by_kernel = [&](Address dst, Address src) {
    executor.copy({near}, {Layout::contiguous(dst, {}, kProbeBytes),
                           Layout::contiguous(src, {}, kProbeBytes), kProbeBytes});
  };

  // Out by the driver, back by a kernel, out by a kernel, and home over the far GPU's own link.
  executor.order({far}, {near});
  runtime.transfer({near}, {here, host, near, kHost, kProbeBytes});
  runtime.transfer({near}, {there, here, far, near, kProbeBytes});
  by_kernel(here + kProbeBytes, there);
  by_kernel(there + kProbeBytes, here + kProbeBytes);
  executor.order({near}, {far});
  runtime.transfer({far}, {host + kProbeBytes, there + kProbeBytes, kHost, far, kProbeBytes});
  runtime.synchronize({far});
  return std::equal(sent, sent + kProbeWords, sent + kProbeWords);
}

}  // namespace

std::optional<bool> peer_access_delivers(Executor& executor, int device, int other) {
  const std::optional<bool> there = delivers_from(executor, device, other);
  return there.value_or(false) ? delivers_from(executor, other, device) : there;
}

}  // namespace blit
