// Copies and swaps of one pair of tensors between any two sites: the entry to the routes.
#pragma once

#include <optional>

#include "csrc/exec/pair_chunks.h"

namespace blit {

enum class TransferKind : uint8_t {
  Copy,  // Acts as if the source were read whole first.
  Raw,   // The same for flat bytes, by the driver alone wherever it can be trusted.
  Swap,  // The sides must not overlap.
};

struct Transfer {
  Pair pair;
  Site dst;
  Site src;
  bool non_blocking = false;
  TransferKind kind = TransferKind::Copy;
  std::optional<Staging> staging{};
  bool lacks_help = false;  // Whether the driver copies pageable memory faster than a ring would.
  bool converts_on_host = false;  // For a blocking copy that is to need no kernel on the GPU.

  bool swaps() const { return kind == TransferKind::Swap; }
  MoveKind move_kind() const { return swaps() ? MoveKind::Swap : MoveKind::Copy; }
  bool crosses_host_link() const { return dst.on_host() != src.on_host(); }
  bool downloads_to_pageable() const {
    return dst.on_host() && !src.on_host() && dst.memory == Memory::Pageable;
  }
  // The rest are for one that crosses it.
  bool uploads() const { return src.on_host(); }
  End host_end() const { return uploads() ? End::Src : End::Dst; }
  Site host() const { return uploads() ? src : dst; }
  int gpu() const { return dst.on_host() ? src.device : dst.device; }
};

void run_transfer(Executor& executor, const Transfer& transfer);

// Throws a Refusal if a graph is being captured that cannot hold work between these sites.
// run_transfer() begins with it.
void check_capture(Executor& executor, Site dst, Site src, bool non_blocking);

// Sends host bytes to a GPU in stream order. They are read before this returns, nothing waits,
// and a graph can capture it.
void upload_now(Executor& executor, int device, Address dst, Address src, int64_t bytes);

}  // namespace blit
