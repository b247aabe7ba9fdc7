#include "csrc/lists/batcher.h"

#include "csrc/core/operand.h"
#include "csrc/cpu/batches.h"
#include "csrc/cuda/kernels.h"

namespace blit {
namespace {

std::optional<SmallBox> as_box(const Plan& plan, const Limits& limits) {
  if (plan.count > limits.max_box_count || plan.axes.size() > SmallBox::kMaxAxes || !plan.aligned ||
      plan.walk == Walk::Reshape) {
    return std::nullopt;
  }
  SmallBox box{plan.dst, plan.src, static_cast<int32_t>(plan.count), plan.axes.size(), {}, {}, {}};
  for (int i = 0; i < box.rank; ++i) {
    const JointAxis& axis = plan.axes[i];
    if (std::max(axis.dst_stride, axis.src_stride) > INT32_MAX) return std::nullopt;
    box.sizes[i] = static_cast<int32_t>(axis.size);
    box.dst_strides[i] = static_cast<int32_t>(axis.dst_stride);
    box.src_strides[i] = static_cast<int32_t>(axis.src_stride);
  }
  return box;
}

}  // namespace

bool takes_vectors(Action action, Conversion conversion, DenseRun run) {
  if (action == Action::Swap)
    return conversion.moves_bits() && (run.dst ^ run.src) % kMaxWidth == 0;
  return (action != Action::Fill && conversion.moves_bits()) ||
         ((run.dst & (conversion.dst.width() - 1)) | (run.src & (conversion.src.width() - 1))) == 0;
}

Operand Batcher::value_for(Element dst) const {
  return host_operand(action_.value, action_.value_element, Action::Fill, dst);
}

Batch& Batcher::batch_for(Action action, Conversion conversion) {
  for (const std::shared_ptr<Batch>& batch : batches_) {
    if (batch->kind.action == action && batch->kind.conversion == conversion) return *batch;
  }
  Batch& batch = *batches_.emplace_back(std::make_shared<Batch>());
  batch.kind.action = action;
  batch.kind.conversion = conversion;
  if (action == Action::Fill) batch.kind.value = value_for(conversion.dst);
  return batch;
}

void Batcher::add(Conversion conversion, DenseRun run) {
  Action action = action_.action;
  if (!takes_vectors(action, conversion, run)) {
    return add({Layout::contiguous(run.dst, conversion.dst, run.count),
                Layout::contiguous(run.src, conversion.src, run.count), run.count});
  }
  if (action != Action::Fill && conversion.moves_bits()) {
    // As bytes, all dtypes share a launch.
    run.count *= conversion.dst.width();
    conversion = {};
  } else if (action == Action::Copy) {
    action = Action::Cast;
  }
  std::vector<DenseRun>& runs = batch_for(action, conversion).runs;
  for (const int64_t most = executor_.limits().plan.max_count; run.count > most;
       run.count -= most) {
    runs.push_back({run.dst, run.src, most});
    run.dst += most * conversion.dst.width();
    run.src += most * conversion.src.width();
  }
  runs.push_back(run);
}

void Batcher::add(const Pair& pair) {
  const PlanLimits& limits = executor_.limits().plan;
  const PlanSink sink = [this](Plan& plan) {
    cuda::choose_walk(plan, executor_.limits().walk);
    add_plan(plan);
  };
  if (action_.action == Action::Fill) {
    return plan_update({Action::Fill, pair.dst, value_for(pair.dst.element)}, limits, sink);
  }
  (action_.action == Action::Swap ? plan_swap : plan_copy)(pair, limits, sink);
}

void Batcher::add_plan(const Plan& plan) {
  if (const std::optional<SmallBox> box = as_box(plan, executor_.limits())) {
    batch_for(plan.action, plan.conversion).boxes.push_back(*box);
  } else if (plan.action == Action::Copy && plan.walk != Walk::Tile && !queue_.on_host() &&
             !options_.over_link) {
    parts_.add(plan);
  } else {
    executor_.runtime().run(queue_, plan, options_.streaming);
  }
}

void Batcher::flush() {
  parts_.flush();
  for (const std::shared_ptr<Batch>& batch : batches_) {
    const auto launches = [](const auto& items, int64_t each) {
      return ceil_div(static_cast<int64_t>(items.size()), each);
    };
    Job job = gpu_job(
        "batch",
        launches(batch->runs, cuda::kRunsPerLaunch) + launches(batch->boxes, cuda::kBoxesPerLaunch),
        [&](const auto& launcher) {
          if (!batch->runs.empty()) cuda::run_dense(*batch, options_.over_link, launcher);
          if (!batch->boxes.empty()) cuda::run_boxes(*batch, launcher);
        });
    job.on_host = [batch, streaming = options_.streaming](cpu::ParallelFor parallel_for) {
      cpu::run(*batch, parallel_for, streaming ? cpu::Stores::Streaming : cpu::Stores::ByWorkSize);
    };
    executor_.runtime().run(queue_, job);
  }
  batches_.clear();
}

}  // namespace blit
