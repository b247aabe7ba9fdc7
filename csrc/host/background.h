// Work that goes on after its call has returned.
//
// A lane is one direction between two devices, and has two threads. The first issues the lane's
// shares one after another, and goes on to the next once the host's own part of one is done.
// The second waits for their ends, and lets go of their memory, which may need Python's lock.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "csrc/host/fence.h"

namespace blit {

// One call's shares. Any thread may ask about it.
class Progress {
 public:
  enum class Stage : uint8_t { Issued, Finished };
  using OnLostError = std::function<void(const std::exception_ptr&)>;

  Progress(size_t shares, OnLostError on_lost_error);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Whether every share has come so far in that time.
  bool reaches(Stage stage, std::chrono::milliseconds patience = {});
  // Whether their work is over, though their memory may still be held.
  bool has_ended();
  // Once they have been issued: the points at which they end. Throws the first one's failure.
  std::vector<SharedFence> ends();

 private:
  friend class Background;
  void note_issued(const SharedFence& end, const std::exception_ptr& error);
  void note_finished();

  const pid_t process_;
  const OnLostError on_lost_error_;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t unissued_;
  size_t unfinished_;
  std::vector<SharedFence> ends_;
  std::exception_ptr error_;
  bool error_was_seen_ = false;
};

class Background {
 public:
  using Direction = std::pair<int, int>;  // To a device, from a device.

  struct Share {
    Direction direction;
    // Returns the point at which its work ends, or none if it has. If it throws, nothing runs on.
    std::function<SharedFence()> issue;
  };

  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;

  // The process's. It is never destroyed, and a forked child gets an empty one.
  static Background& shared();

  // `memory` is let go of before the last share counts as finished.
  std::shared_ptr<Progress> start(std::vector<Share> shares, const SharedMemory& memory,
                                  Progress::OnLostError on_lost_error);

  // Waits for all that has been started so far.
  void finish();

 private:
  // Runs tasks in order, on a thread of its own.
  class Worker {
   public:
    explicit Worker(const char* name);
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    ~Worker();

    void post(std::function<void()> task);

   private:
    void serve();

    std::mutex mutex_;
    std::condition_variable posted_;
    std::deque<std::function<void()>> tasks_;  // An empty one ends the thread.
    std::thread thread_;
  };

  struct Lane {
    Worker finisher{"blit-finish"};
    Worker issuer{"blit-issue"};
    std::weak_ptr<Progress> last;
  };

  std::mutex mutex_;
  std::map<Direction, Lane> lanes_;
};

}  // namespace blit
