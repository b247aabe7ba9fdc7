#include "csrc/indexed/block_batch.h"

#include <memory>

#include "csrc/cuda/choose_walk.h"
#include "csrc/cuda/kernels.h"
#include "csrc/exec/pipeline.h"

namespace blit {

cpu::BlockBatch block_batch(std::span<const Layer* const> alike, const BlockIndices& indices,
                            Queue queue, int64_t first, int64_t entries) {
  const auto index_of = [&](const BlockSide& side, int64_t entry) {
    const Address address = indices.by_device.at(queue.device) + entry * int64_t{sizeof(int64_t)};
    return BlockIndex{address, side.blocks.size, side.blocks.stride, side.packed};
  };
  const Layer& model = *alike[0];
  cpu::BlockBatch batch{{model.dst.block, model.src.block, model.dst.block.count()},
                        index_of(model.dst, first),
                        index_of(model.src, indices.entries + first),
                        entries,
                        {}};
  const auto start_of = [&](const BlockSide& side) {
    return as_seen_from(queue, side.site, side.block.data) +
           (side.packed ? first * side.blocks.stride : 0);
  };
  for (const Layer* layer : alike)
    batch.layers.push_back({start_of(layer->dst), start_of(layer->src)});
  return batch;
}

void issue_blocks(Executor& executor, Queue queue, cpu::BlockBatch batch, bool over_link) {
  // The Plans are made at stand-in addresses that are aligned as badly as any block is.
  int64_t dst_bits = batch.dst.stride | kBestAlignment;
  int64_t src_bits = batch.src.stride | kBestAlignment;
  for (const LayerOrigin& layer : batch.layers) {
    dst_bits |= layer.dst;
    src_bits |= layer.src;
  }
  batch.block.dst.data = dst_bits & -dst_bits;
  batch.block.src.data = src_bits & -src_bits;
  std::vector<LayerOrigin> origins;
  for (const LayerOrigin& layer : batch.layers)
    origins.push_back({layer.dst - batch.block.dst.data, layer.src - batch.block.src.data});
  std::vector<Plan> plans;
  const PlanLimits& limits = executor.limits().plan;
  if (!queue.on_host())
    plan_copy(batch.block, limits, [&](const Plan& plan) { plans.push_back(plan); });
  for (Plan& plan : plans) plan.walk = cuda::repeated_walk(plan, executor.limits().walk);

  const auto shared = std::make_shared<const cpu::BlockBatch>(std::move(batch));
  const int64_t launches =
      std::ssize(plans) * ceil_div<int64_t>(std::ssize(origins), cuda::kLayersPerLaunch);
  Job job = gpu_job("indexed", launches, [&](const auto& launcher) {
    for (const Plan& plan : plans) {
      cuda::run(IndexedCopy{plan, shared->dst, shared->src, shared->entries, origins}, over_link,
                launcher);
    }
  });
  job.on_host = [shared, &limits](cpu::ParallelFor parallel_for) {
    cpu::run(*shared, limits, parallel_for);
  };
  executor.runtime().run(queue, job);
}

}  // namespace blit
