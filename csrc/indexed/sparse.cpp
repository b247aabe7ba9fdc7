#include "csrc/indexed/sparse.h"

#include "csrc/cuda/kernels.h"

namespace blit {
namespace {

Address filled_words(Executor& executor, int device, int64_t count, uint64_t value) {
  const Element word{DType::UInt64};
  const Address words = executor.runtime().allocate(Site::gpu(device), count * word.width());
  executor.update({device},
                  {Action::Fill, Layout::contiguous(words, word, count), {{value, 0}, 0, word}});
  return words;
}

void read_back(Runtime& runtime, int device, int64_t& value, Address word) {
  runtime.transfer({device}, {address_of(&value), word, kHost, device, sizeof(value)});
  runtime.synchronize({device});
}

}  // namespace

std::optional<InvalidKey> find_invalid_key(Executor& executor, int device, Address keys,
                                           int64_t count, int64_t limit) {
  Runtime& runtime = executor.runtime();
  const Address result = filled_words(executor, device, 1, count);
  runtime.run({device}, gpu_job("check keys", 1, [=](const auto& launcher) {
                cuda::find_invalid_key(keys, count, limit, result, launcher);
              }));
  InvalidKey invalid{count, 0};
  read_back(runtime, device, invalid.position, result);
  if (invalid.position == count) return std::nullopt;
  read_back(runtime, device, invalid.key, keys + invalid.position * int64_t{sizeof(int64_t)});
  return invalid;
}

void set_sparse(Executor& executor, int device, const Layout& dst, Address keys, Address values,
                int64_t count) {
  executor.runtime().announce(device == kHost ? "cpu" : "gpu");
  if (device == kHost) {
    return executor.runtime().run({}, host_job("scatter", [&](cpu::ParallelFor) {
                                    cpu::set_sparse(dst, pointer_at<int64_t>(keys), values, count);
                                  }));
  }
  const Address table = filled_words(executor, device, cuda::sparse_table_buckets(count), 0);
  executor.runtime().run({device}, gpu_job("scatter", 2, [&](const auto& launcher) {
                           cuda::set_sparse(dst, keys, values, count, table, launcher);
                         }));
}

}  // namespace blit
