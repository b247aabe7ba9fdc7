// A program may register its own kernel for one of PyTorch's operators. That one must run.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>
#include <list>

namespace blit::drop_in {

// The CPU's and the GPU's kernels of some operators. Each is looked into only when it has changed.
class KernelWatch {
 public:
  void add(const c10::OperatorHandle& op);
  bool are_pytorchs(c10::DispatchKeySet keys);

 private:
  struct Seen {  // Never freed, since another thread may be reading it.
    c10::KernelFunction kernel;
    bool is_pytorchs;
    const Seen* earlier;
  };
  struct Watched {
    c10::OperatorHandle op;
    c10::DispatchKey key;
    std::atomic<const Seen*> last = nullptr;

    Watched(const c10::OperatorHandle& op, c10::DispatchKey key) : op(op), key(key) {}
    bool is_pytorchs();
  };

  std::list<Watched> watched_;
};

}  // namespace blit::drop_in
