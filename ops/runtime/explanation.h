#pragma once

#include <map>
#include <string>
#include <vector>

#include "csrc/exec/runtime.h"

namespace blit::ops {

// A Runtime that writes the steps down and does none of them.
class Explanation final : public Runtime {
 public:
  // Between begin() and end(), this thread's calls are explained and not run.
  static void begin();
  static std::string end();  // As JSON.
  static Explanation* active();

  // Questions about the machine still need the real one.
  void ask(Runtime* machine) { machine_ = machine; }

  void run(Queue queue, const Plan& plan, bool streaming) override;
  void run(Queue queue, const Job& job) override;
  void transfer(Queue queue, const Dma& dma) override;
  void write(Queue queue, Address dst, Address src, int64_t bytes) override;
  void record(Queue queue, int event_id) override;
  void wait(Queue queue, Event event) override;
  void synchronize(Queue queue) override;
  Address allocate(Site site, int64_t bytes) override;
  void release(Address scratch) override;
  PeerAccess peer_access(int device, int other) override;
  bool reaches(int device, Address address) override;
  bool can_spare_a_kernel(int device) override;
  bool capturing(int device) override;
  bool reads_pageable_memory(int device) override;
  void announce(const char* route) override;

 private:
  struct Usage {
    int64_t now = 0;
    int64_t peak = 0;
  };

  void note(Queue queue, const std::string& text);
  void note_kernel(Queue queue, const std::string& name, int64_t launches);
  std::string to_json() const;

  Runtime* machine_ = nullptr;
  std::vector<std::string> routes_;
  std::vector<std::string> kernels_;
  std::vector<std::string> steps_;
  std::vector<int64_t> shape_;
  int64_t launches_ = 0;
  int64_t transfers_ = 0;
  Usage gpu_;
  Usage pinned_;
  Usage pageable_;
  std::map<Address, std::pair<Usage*, int64_t>> scratch_;
  bool waits_ = false;
};

}  // namespace blit::ops
