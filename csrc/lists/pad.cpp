#include "csrc/lists/pad.h"

#include "csrc/cuda/kernels.h"
#include "csrc/lists/parts.h"

namespace blit {

void pad(Executor& executor, Queue queue, const Padding& padding) {
  if (!queue.on_host()) {
    return executor.runtime().run(queue, gpu_job("padding", 1, [&](const auto& launcher) {
                                    cuda::run_padding(padding, launcher);
                                  }));
  }
  // The border is peeled off an axis at a time, from the outside, and the source fills the rest.
  const Element element{raw_dtype(padding.width)};
  Parts parts(executor, queue);
  Padding rest = padding;
  const auto add_rest = [&](Address src, bool is_border) {
    Pair pair{{rest.dst, element, {}}, {src, element, {}}, rest.count()};
    int64_t stride = padding.width;
    for (int i = 0; i < rest.axes.size(); stride *= padding.axes[i++].size) {
      if (rest.axes[i].size <= 1) continue;
      pair.dst.add_outer_axis(rest.axes[i].size, stride);
      pair.src.add_outer_axis(rest.axes[i].size, is_border ? 0 : rest.axes[i].src_stride);
    }
    if (pair.count > 0) parts.add(pair);
  };
  int64_t stride = padding.count() * padding.width;
  for (int i = padding.axes.size(); i-- > 0;) {
    const auto [size, before, kept, _] = padding.axes[i];
    const Address start = rest.dst;
    stride /= size;
    for (const auto& [first, steps] :
         {std::pair<int64_t, int64_t>{0, before}, {before + kept, size - before - kept}}) {
      rest.dst = start + first * stride;
      rest.axes[i].size = steps;
      add_rest(address_of(&padding.value), true);
    }
    rest.dst = start + before * stride;
    rest.axes[i].size = kept;
  }
  add_rest(padding.src, false);
  parts.flush();
}

}  // namespace blit
