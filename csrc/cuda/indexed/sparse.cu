#include "csrc/cuda/indexed/sparse.cuh"

namespace blit::cuda {

void find_invalid_key(Address keys, int64_t count, int64_t limit, Address result,
                      const Launcher& launcher) {
  const int64_t threads = launcher.tuning.strided_threads;
  launch(find_invalid_key_kernel, ceil_div(count, threads), threads, 0, launcher,
         Keys{pointer_at<int64_t>(keys), count, limit}, pointer_at<Atomic64>(result));
}

void set_sparse(const Layout& dst, Address keys, Address values, int64_t count, Address table,
                const Launcher& launcher) {
  launch_scatter(dst, {pointer_at<int64_t>(keys), count, dst.count()}, values, table,
                 sparse_table_buckets(count), launcher);
}

}  // namespace blit::cuda
