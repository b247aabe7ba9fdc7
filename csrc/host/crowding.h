// Notices when other work has taken the cores of the transfer threads. They then only hold their
// caller up, and the driver's own copy on the calling thread is quicker.
#pragma once

#include <atomic>

#include "csrc/host/transfer_threads.h"

namespace blit {

class Crowding {
 public:
  static Crowding& shared();

  // Judges a transfer by what it has added to its caller's Effort. It takes `patience` bad ones in
  // a row to step aside, since threads that were asleep are late for the first.
  void judge(const TransferThreads::Effort& effort, int64_t bytes, int64_t patience);

  // Whether to leave so many bytes to the driver. After a while the threads get another try.
  bool steps_aside(int64_t bytes);

 private:
  std::atomic<int64_t> failures_ = 0;  // In a row.
  std::atomic<int64_t> aside_bytes_ = 0;
};

}  // namespace blit
