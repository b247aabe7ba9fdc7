#include "csrc/scaled/convert_list.h"

#include "csrc/cpu/batches.h"
#include "csrc/cuda/kernels.h"
#include "csrc/lists/waves.h"

namespace blit {
namespace {

bool fits_a_batch(const Entry& entry, const Limits& limits) {
  const Conversion& kinds = entry.conversion;
  return entry.dst_site.device == entry.src_site.device && !entry.dst.intersects(entry.src) &&
         entry.count <= limits.plan.max_count && !kinds.dst.neg && !kinds.src.neg &&
         entry.dst.begin % kinds.dst.width() == 0 && entry.src.begin % kinds.src.width() == 0;
}

class FormulaBatcher {
 public:
  void add(const Entry& entry, uint32_t number, const Terms& terms) {
    const int device = entry.gpu();
    auto found = std::ranges::find_if(batches_, [&](const auto& each) {
      return each.first == device && each.second->conversion == entry.conversion;
    });
    if (found == batches_.end())
      found = batches_.emplace(
          found, device, std::make_shared<FormulaBatch>(FormulaBatch{entry.conversion, terms, {}}));
    found->second->runs.push_back({entry.run(), number});
  }

  void flush(Runtime& runtime) const {
    for (const auto& each : batches_) {
      const std::shared_ptr<const FormulaBatch> batch = each.second;
      Job job =
          gpu_job("batch", ceil_div<int64_t>(std::ssize(batch->runs), cuda::kNumberedRunsPerLaunch),
                  [&](const auto& launcher) { cuda::run(*batch, launcher); });
      job.on_host = [batch](cpu::ParallelFor threads) { cpu::run(*batch, threads); };
      runtime.announce(each.first == kHost ? "cpu" : "gpu");
      runtime.run({each.first}, job);
    }
  }

 private:
  std::vector<std::pair<int, std::shared_ptr<FormulaBatch>>> batches_;
};

}  // namespace

void ConvertingList::add(uint32_t number, const Entry& entry) {
  entries_.add_dense(entry);
  numbers_.push_back(number);
}

void ConvertingList::add(uint32_t number, const Side& dst, const Side& src) {
  const Layout to = dst.layout();
  const Layout from = src.layout();
  if (!to.is_contiguous() || !from.is_contiguous()) strided_.try_emplace(numbers_.size(), dst, src);
  entries_.add(to, from, to.count(), dst.site, src.site);
  numbers_.push_back(number);
}

Converting ConvertingList::work_of(size_t index) const {
  if (const auto found = strided_.find(index); found != strided_.end())
    return {found->second.first, found->second.second};
  const Entry& entry = entries_.all()[index];
  const auto side = [&](End end) {
    const Element element = entry.element(end);
    return Side{entry.span(end).begin, element, entry.site(end), {{entry.count, element.width()}}};
  };
  return {side(End::Dst), side(End::Src)};
}

void ConvertingList::run(Executor& executor, const Operands& operands, bool non_blocking) {
  const std::vector<Entry>& entries = entries_.all();
  const auto is_written = [&](const Side& side) {
    const Span span = side.layout().span();
    return std::ranges::any_of(entries,
                               [&](const Entry& entry) { return entry.dst.intersects(span); });
  };
  std::map<int, Terms> terms;  // By the device that computes.
  for_each_wave(executor, entries, non_blocking, [&](Wave wave) {
    // In the first wave, because a graph may refuse the list before that.
    for (size_t i = 0; wave.data() == entries.data() && i < entries.size(); ++i) {
      const int device = entries[i].gpu();
      if (!terms.contains(device))
        terms[device] = Operands(operands).settle(executor, device, is_written);
    }
    FormulaBatcher batcher;
    for (const Entry& entry : wave) {
      const auto index = static_cast<size_t>(&entry - entries.data());
      const Terms& own = terms[entry.gpu()];
      if (!strided_.contains(index) && fits_a_batch(entry, executor.limits())) {
        batcher.add(entry, numbers_[index], own);
        continue;
      }
      Converting work = work_of(index);
      work.entry = numbers_[index];
      work.non_blocking = true;
      convert(executor, work, own);
    }
    batcher.flush(executor.runtime());
  });
}

}  // namespace blit
