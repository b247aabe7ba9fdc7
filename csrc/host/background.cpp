#include "csrc/host/background.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <utility>

#include "csrc/host/core_share.h"

namespace blit {

Progress::Progress(size_t shares, OnLostError on_lost_error)
    : process_(getpid()),
      on_lost_error_(std::move(on_lost_error)),
      unissued_(shares),
      unfinished_(shares) {}

Progress::~Progress() {
  if (error_ && !error_was_seen_ && process_ == getpid()) on_lost_error_(error_);
}

bool Progress::reaches(Stage stage, std::chrono::milliseconds patience) {
  // In a child, the threads are gone and may have held the lock.
  if (process_ != getpid()) {
    if (unfinished_ == 0) return true;
    throw std::runtime_error(
        "blit: this copy was still running when the process forked, and goes on only in the "
        "parent");
  }
  std::unique_lock lock(mutex_);
  const auto has_reached = [&] { return (stage == Stage::Issued ? unissued_ : unfinished_) == 0; };
  return has_reached() || (patience.count() > 0 && changed_.wait_for(lock, patience, has_reached));
}

bool Progress::has_ended() {
  // Once all are issued, nothing changes the ends.
  return reaches(Stage::Issued) &&
         std::ranges::all_of(ends_, [](const SharedFence& end) { return end->passed(); });
}

std::vector<SharedFence> Progress::ends() {
  if (process_ != getpid() && !error_) return {};
  const std::lock_guard lock(mutex_);
  error_was_seen_ = true;
  if (error_) std::rethrow_exception(error_);
  return ends_;
}

void Progress::note_issued(const SharedFence& end, const std::exception_ptr& error) {
  const std::lock_guard lock(mutex_);
  if (end) ends_.push_back(end);
  if (!error_) error_ = error;
  --unissued_;
  changed_.notify_all();
}

void Progress::note_finished() {
  const std::lock_guard lock(mutex_);
  --unfinished_;
  changed_.notify_all();
}

Background::Worker::Worker(const char* name) : thread_([this] { serve(); }) {
  pthread_setname_np(thread_.native_handle(), name);
  const cpu_set_t cores = process_cores();
  pthread_setaffinity_np(thread_.native_handle(), sizeof(cores), &cores);
}

Background::Worker::~Worker() {
  post({});
  thread_.join();
}

void Background::Worker::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  posted_.notify_one();
}

void Background::Worker::serve() {
  std::fesetenv(FE_DFL_ENV);
  while (true) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [this] { return !tasks_.empty(); });
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    if (!task) return;
    task();
  }
}

Background& Background::shared() {
  static Background* background = [] {
    pthread_atfork(nullptr, nullptr, [] { background = new Background; });
    return new Background;
  }();
  return *background;
}

std::shared_ptr<Progress> Background::start(std::vector<Share> shares, const SharedMemory& memory,
                                            Progress::OnLostError on_lost_error) {
  auto progress = std::make_shared<Progress>(shares.size(), std::move(on_lost_error));
  const std::lock_guard lock(mutex_);
  // First, since a thread may be refused.
  for (const Share& share : shares) lanes_.try_emplace(share.direction);
  for (Share& share : shares) {
    Lane& lane = lanes_.at(share.direction);
    lane.last = progress;
    lane.issuer.post([&lane, progress, held = memory, issue = std::move(share.issue)]() mutable {
      SharedFence end;
      std::exception_ptr error;
      try {
        end = issue();
      } catch (...) {
        error = std::current_exception();
      }
      progress->note_issued(end, std::exchange(error, nullptr));
      lane.finisher.post([progress = std::move(progress), held = std::move(held), end]() mutable {
        if (end) end->wait();
        held.reset();
        progress->note_finished();
      });
    });
  }
  return progress;
}

void Background::finish() {
  std::vector<std::shared_ptr<Progress>> running;
  std::unique_lock lock(mutex_);
  for (const auto& [direction, lane] : lanes_) running.push_back(lane.last.lock());
  lock.unlock();
  for (const std::shared_ptr<Progress>& progress : running) {
    while (progress && !progress->reaches(Progress::Stage::Finished, std::chrono::hours(1))) {
    }
  }
}

}  // namespace blit
