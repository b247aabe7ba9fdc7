#pragma once

#include <string_view>

#include "csrc/cuda/tuning.h"
#include "csrc/link/limits.h"

namespace blit::ops {

// The process's tuning data. Only tests and tuning runs change it, while no call is running.
struct Settings {
  link::Limits limits;
  cuda::Tuning cuda;

  int64_t ring_parts_per_thread = 4;
  int64_t peer_access = 1;  // 0 sends all work between GPUs through the host.
  // A stream's handle. It makes the source's GPU a second logical device with this current stream,
  // so that one card can test the peer routes.
  int64_t logical_peer_stream = 0;
  // Fails the n-th step from now, to test what an error in mid-route leaves behind.
  int64_t steps_until_failure = 0;
};

constexpr int kLogicalPeerOffset = 1024;  // Added to the index of that second device.

Settings& settings();

// Returns the value that it had.
int64_t exchange_setting(std::string_view name, int64_t value);

}  // namespace blit::ops
