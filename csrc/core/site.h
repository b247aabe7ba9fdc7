// Where memory is.
#pragma once

#include "csrc/core/layout.h"

namespace blit {

constexpr int kHost = -1;

enum class Memory : uint8_t {
  Device,
  Pinned,
  Pageable,
  // Queued work may use it, but the driver would not copy it as pinned or pageable memory: it is
  // managed, or only its start is pinned. The host's threads copy it, once the stream has finished.
  Irregular,
};

// Where a tensor lives.
struct Site {
  int device = kHost;
  Memory memory = Memory::Pageable;
  int64_t mapping_offset = 0;  // From a pinned address to the one that kernels use for it.

  static Site plain(int device) { return device == kHost ? Site{} : gpu(device); }
  static Site gpu(int device) { return {device, Memory::Device}; }
  bool on_host() const { return device == kHost; }
  bool operator==(const Site&) const = default;
};

inline bool are_two_gpus(Site a, Site b) {
  return !a.on_host() && !b.on_host() && a.device != b.device;
}

// The pinned memory of a ring: ours, or the caller's own buffer.
struct Staging {
  Site site;
  Span span;
};

}  // namespace blit
