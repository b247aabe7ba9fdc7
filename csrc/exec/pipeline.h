// A transfer in chunks, so that its stages overlap and its scratch stays bounded. The ends are the
// tensors. Between them lie rings of slots, in pinned memory or on a GPU, and a hop takes a chunk
// from one endpoint to the next. An upload of pageable memory with a cast has three hops:
//
//   source --transfer threads--> pinned ring --DMA--> GPU ring --kernel--> destination
//
//   transfer threads | 0 | 1 | 2 | 3 | 4 |           Chunk n has slot n % slots of each ring,
//   side stream          | 0 | 1 | 2 | 3 | 4 |       from its first hop to its last.
//   current stream           | 0 | 1 | 2 | 3 | 4 |
//
// A download runs the other way, and a swap out and back. A hop that would only move bits again is
// left out. If no pinned ring is free, a pageable one takes its place. A Schedule knows which step
// must wait for which.
#pragma once

#include <vector>

#include "csrc/exec/executor.h"

namespace blit {

enum class MoveKind : uint8_t {
  Copy,
  Swap,
  Dma,
  ThinRows,  // A kernel of a few blocks, where a pinned end's rows are too short for a Dma.
};

// One chunk's move between an end and a slot.
struct Move {
  MoveKind kind;
  Queue queue;
  End end;
  Site end_site;
  Address slot;  // As `queue` sees it.
  int slot_device;
  bool to_slot;
  bool streaming;  // Whether host stores should pass the caches by.

  // `packed` is the place of `part`'s elements in the slot.
  Pair pair(const Layout& part, const Layout& packed) const {
    return {to_slot ? packed : part, to_slot ? part : packed, part.count()};
  }
  bool is_transfer() const { return kind == MoveKind::Dma || kind == MoveKind::ThinRows; }
  void issue_transfer(Executor& executor, const Pair& pair) const;
};

// What a pipeline carries: one pair of tensors, or a list of them.
class Chunks {
 public:
  virtual ~Chunks() = default;

  virtual int64_t count() const = 0;
  virtual int64_t bytes_of(int64_t chunk) const = 0;
  virtual int64_t slot_bytes() const = 0;
  // Whether transfers alone can pack or unpack this end.
  virtual bool dma_suffices(End end) const = 0;
  // Whether a chunk then takes many, which the driver will not batch on a default stream.
  virtual bool has_many_transfers() const { return false; }
  // Whether unpacking reads each byte only once.
  virtual bool reads_once() const = 0;
  // Whether a chunk has bytes that packing it does not write.
  virtual bool has_gaps() const = 0;
  virtual void move(const Move& move, int64_t chunk) const = 0;
  // The long stretches of an end's memory in a chunk, of which it uses one byte in `sparsest` or
  // more.
  virtual std::vector<Span> spans(End /*end*/, int64_t /*chunk*/, int /*sparsest*/) const {
    return {};
  }
};

struct Endpoint {
  Site site;
  std::optional<End> end;  // A ring is none.
  Address ring = 0;

  bool is_pageable() const { return site.memory == Memory::Pageable; }
};

// Chunks of this size keep a ring's stages overlapped. `staging` may force smaller ones.
int64_t ring_chunk_bytes(const Limits& limits, int64_t bytes,
                         const std::optional<Staging>& staging = {});

// It owns its rings, and gives them back in stream order when it goes.
class Pipeline {
 public:
  Pipeline(Executor& executor, const Chunks& chunks, const std::optional<Staging>& staging = {});
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  // The hops between a GPU and pinned memory, which may be an end or a ring.
  void add_link(MoveKind kind, const Endpoint& dst, const Endpoint& src,
                MoveKind transfer = MoveKind::Dma);
  // The same for host memory that a GPU cannot reach, or two GPUs that cannot reach each other.
  void add_ring(MoveKind kind, Site dst, Site src);
  void add_relay(MoveKind kind, Site dst, Site src);

  void run();

 private:
  struct Hop {
    MoveKind kind;
    Queue queue;
    Endpoint dst;
    Endpoint src;
  };

  void choose_slots(int64_t most);
  Endpoint host_ring(int64_t slots);
  Endpoint scratch_on(int device);
  int64_t bytes() const { return chunks_.count() * chunks_.slot_bytes(); }
  int64_t ring_bytes() const { return slots_ * chunks_.slot_bytes(); }
  std::function<void(int64_t)> first_touch(const Hop& hop) const;
  bool streams(bool to_slot) const;
  void issue(const Hop& hop, Queue queue, int64_t chunk, int slot) const;

  Executor& executor_;
  const Chunks& chunks_;
  std::optional<Staging> staging_;
  int slots_ = 0;
  std::vector<Hop> hops_;
  std::vector<Endpoint> scratch_;
};

// The address that a kernel on `queue` must use.
inline Address as_seen_from(Queue queue, Site site, Address address) {
  return queue.on_host() ? address : address + site.mapping_offset;
}

}  // namespace blit
