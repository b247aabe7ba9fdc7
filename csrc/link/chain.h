// A transfer in pieces, from station to station. The ends are the tensors; between them lie rings
// of packed buffers, on a GPU or in pinned memory.
#pragma once

#include <vector>

#include "csrc/link/executor.h"

namespace blit::link {

struct Station {
  Site site;
  Layout layout;  // Of a ring: its first slot's address, and the element on the wire.
  bool is_ring = false;
  Axes repeats{};  // Axes of a destination along which the source was broadcast.
};

enum class Mover : uint8_t { Copy, Swap, Dma };

class Chain {
 public:
  // `sides` are the tensors: pieces end on their rows where they can, so that each is one box.
  Chain(Executor& executor, const Pair& sides, Element wire, int64_t max_piece_bytes,
        const std::optional<Staging>& staging = {});

  // The staging buffer, if there is one.
  Station pinned_ring() const;

  void add(Mover mover, Queue queue, const Station& dst, const Station& src);

  // From a GPU tensor to pinned memory and the reverse, with a kernel unless a DMA can do it all.
  void add_download(const Station& pinned, const Station& tensor);
  void add_upload(const Station& tensor, const Station& pinned);
  void add_exchange(const Station& tensor, const Station& pinned);

  void run();

 private:
  struct Hop {
    Mover mover;
    Queue queue;
    Station dst;
    Station src;
  };

  Station ring(Site site) const;
  bool is_small() const;
  bool needs_kernel(const Station& tensor, const Station& pinned) const;
  Station scratch_on(int device);
  void issue(const Hop& hop, Queue queue, int64_t piece, int slot) const;
  void move(const Hop& hop, Queue queue, Pair pair) const;

  Executor& executor_;
  int64_t count_;
  Element wire_;
  std::optional<Staging> staging_;
  int64_t piece_count_;  // Elements.
  int64_t slot_bytes_;
  int slots_;
  std::vector<Hop> hops_;
  std::vector<Station> scratch_;
};

// The layout at the addresses that a kernel on `queue` must use for it.
Layout as_seen_from(Queue queue, Site site, Layout layout);

}  // namespace blit::link
