#include "csrc/scaled/four_bit.h"

#include <utility>

#include "csrc/cpu/four_bit.h"
#include "csrc/cuda/kernels.h"
#include "csrc/routes/transfer.h"

namespace blit {
namespace {

constexpr int kValuesPerWord = 8;

int64_t count_of(const Side& side) { return side.layout().count() * (side.has_pairs ? 2 : 1); }

bool is_dense_on(int device, const Side& side, int alignment) {
  return side.site.device == device && side.layout().is_contiguous() && side.data % alignment == 0;
}

// The extent of a FourBitRun that does all the arithmetic, if one can.
std::optional<int64_t> extent_for_one_kernel(const Converting& work, int device) {
  const bool encodes = work.dst.has_pairs;
  const Side& values = encodes ? work.src : work.dst;
  const Operands& operands = work.operands;
  if (device == kHost || values.has_pairs || operands.shift ||
      has_unsigned_zero(values.element.dtype) ||
      (encodes ? values.element.width() == 1 : operands.seed || operands.divide))
    return std::nullopt;
  const int64_t row = values.axes[0].size;
  if (row % kValuesPerWord != 0) return std::nullopt;  // Or a piece could start inside a vector.
  if (!operands.scale || operands.scale->is_single()) return 0;
  const int64_t extent = operands.scale->axes[0].stride == 0 ? row : work.placements[0].extent;
  for (int i = 1; i < values.axes.size(); ++i) {
    if (work.placements[i].extent != 1) return std::nullopt;
  }
  constexpr int64_t kLongestBlock = 1 << 20;  // No piece is cut inside one.
  const bool suits = extent % kValuesPerWord == 0 && row % extent == 0 && extent <= kLongestBlock;
  return suits ? std::optional(extent) : std::nullopt;
}

class FourBitCast {
 public:
  FourBitCast(Executor& executor, Converting& work, int device)
      : executor_(executor), device_(device), extent_(extent_for_one_kernel(work, device)) {
    const auto is_written = [&](const Side& side) { return side.may_overlap(work.dst); };
    Operands& operands = work.operands;
    if (extent_) {
      global_scale_ = operands.settle_global_scale(executor, device, is_written);
      std::optional<Side> blocks = *extent_ > 0 ? std::exchange(operands.scale, {}) : std::nullopt;
      const bool divides = operands.divide;
      terms_ = operands.settle(executor, device, is_written);
      terms_.divide = divides;
      if (blocks) terms_.scale = as_dense_factor(*blocks, work);
      operands = {};
    } else {
      terms_ = operands.settle(executor, device, is_written);
    }
    terms_.draws.entry = work.entry;

    const bool src_is_in_reach = !work.src.has_pairs || is_dense_on(device, work.src, 1);
    const bool dst_is_in_reach =
        !work.dst.has_pairs || (is_dense_on(device, work.dst, 4) && work.dst.axes[0].size % 4 == 0);
    // A pair of values takes this much scratch.
    const int codes = src_is_in_reach && dst_is_in_reach ? 0 : 1;
    const int narrow = !extent_ && work.src.has_pairs ? 2 : 0;
    const Side& values = work.dst.has_pairs ? work.src : work.dst;
    const bool values_are_in_reach = is_dense_on(device, values, kMaxWidth) && !values.element.neg;
    const int wide = extent_              ? (values_are_in_reach ? 0 : 2 * values.element.width())
                     : work.dst.has_pairs ? 8
                                          : 0;
    const Limits& limits = executor.limits();
    most_ = codes + narrow + wide == 0
                ? limits.plan.max_count
                : 2 * (limits.four_bit_scratch_bytes / (codes + narrow + wide));
    unit_ = std::max<int64_t>(extent_.value_or(0), kValuesPerWord);
    most_ = std::max(most_, 2 * unit_);
    const int64_t pairs = std::min(most_, count_of(work.dst)) / 2;
    const auto allocate = [&](int bytes) {
      return bytes == 0 ? 0 : executor.runtime().allocate(Site::plain(device), bytes * pairs);
    };
    codes_ = allocate(codes);
    narrow_ = allocate(narrow);
    wide_ = allocate(wide);
  }

  // Pieces follow each other in row-major order, as the draws and the dense scales do.
  void run(const Converting& work) const {
    if (count_of(work.dst) <= most_)
      return extent_ ? with_our_own_arithmetic(work) : around_a_convert(work);
    const Axes shape = work.dst.value_axes();
    int axis = shape.size() - 1;
    while (shape[axis].size == 1) --axis;
    const int64_t size = shape[axis].size;
    const int64_t cut = axis > 0 ? halfway(size) : size / 2 / unit_ * unit_;
    run(narrowed(work, axis, 0, cut));
    run(narrowed(work, axis, cut, size - cut));
  }

 private:
  Factor as_dense_factor(Side scale, const Converting& work) const {
    if (scale.axes[0].stride == 0) scale.axes[0].size = 1;
    const Element element{scale.element.dtype};
    if (!is_dense_on(device_, scale, element.width()) || scale.element.neg ||
        scale.may_overlap(work.dst)) {
      const Side own = set_aside(executor_, scale, device_, element);
      scale = dense_like(own, own.data, element);
      if (!own.layout().is_contiguous()) {  // It repeats.
        scale.data = executor_.runtime().allocate(scale.site, count_of(scale) * element.width());
        copy(scale, own);
      }
    }
    return {0, scale.data, element.dtype};
  }

  Side dense_like(const Side& side, Address data, Element element) const {
    Side dense{data, element, Site::plain(device_), side.axes, side.has_pairs};
    int64_t stride = element.width();
    for (Axis& axis : dense.axes) axis.stride = std::exchange(stride, stride * axis.size);
    return dense;
  }

  Side values_like(const Side& side, Address data, DType dtype) const {
    return dense_like({0, {}, {}, side.value_axes()}, data, {dtype});
  }

  void copy(const Side& dst, const Side& src) const {
    const Layout to = dst.layout();
    run_transfer(executor_, {{to, src.layout(), to.count()}, dst.site, src.site, true});
  }

  void cast(bool encodes, const Side& codes, const Side& values, int64_t position) const {
    FourBitRun run{encodes, codes.data, values.data, values.element.dtype, count_of(codes)};
    if (encodes) std::tie(run.draws, run.position) = std::pair(terms_.draws, position);
    if (extent_) {
      run.scale = terms_.scale;
      run.global_scale = global_scale_;
      run.extent = *extent_;
      run.divide = terms_.divide;
      if (run.extent > 0) run.scale.address += position / run.extent * width_of(run.scale.dtype);
    }
    Job job = gpu_job(encodes ? "to four bits" : "from four bits", 1,
                      [&](const auto& launcher) { cuda::run(run, launcher); });
    job.on_host = [run](cpu::ParallelFor threads) { cpu::run(run, threads); };
    executor_.runtime().announce(device_ == kHost ? "cpu" : "gpu");
    executor_.runtime().run({device_}, job);
  }

  Side codes_in_reach(const Side& codes) const {
    if (is_dense_on(device_, codes, 1)) return codes;
    Side scratch = dense_like(codes, codes_, {});
    copy(scratch, codes);
    return scratch;
  }

  void encode(const Side& dst, const Side& values, int64_t position) const {
    const Side codes = codes_ == 0 ? dst : dense_like(dst, codes_, {});
    cast(true, codes, values, position);
    if (codes_ != 0) copy(dst, codes);
  }

  void with_our_own_arithmetic(const Converting& work) const {
    const Side& values = work.dst.has_pairs ? work.src : work.dst;
    const Side dense = wide_ == 0 ? values : values_like(values, wide_, values.element.dtype);
    if (work.dst.has_pairs) {
      if (wide_ != 0) copy(dense, values);
      return encode(work.dst, dense, work.position);
    }
    cast(false, codes_in_reach(work.src), dense, work.position);
    if (wide_ != 0) copy(values, dense);
  }

  void around_a_convert(Converting work) const {
    if (work.src.has_pairs) {
      const Side narrow = values_like(work.dst, narrow_, DType::Float8_e5m2);
      cast(false, codes_in_reach(work.src), narrow, work.position);
      work.src = narrow;
    }
    if (!work.dst.has_pairs) return convert(executor_, work, terms_);
    const Side dst = std::exchange(work.dst, values_like(work.dst, wide_, DType::Float));
    Terms to_nearest = terms_;
    to_nearest.draws = {};
    convert(executor_, work, to_nearest);
    encode(dst, work.dst, work.position);
  }

  Executor& executor_;
  int device_;
  std::optional<int64_t> extent_;  // If the 4-bit kernels do the arithmetic.
  Terms terms_;
  Factor global_scale_{1.0F};
  int64_t most_;  // Values in a piece,
  int64_t unit_;  // which ends on a multiple of this if it ends inside a row.
  Address codes_;
  Address narrow_;
  Address wide_;
};

}  // namespace

void convert_four_bits(Executor& executor, Converting work) {
  check_capture(executor, work.dst.site, work.src.site, work.non_blocking);
  const Site site = work.src.has_pairs ? work.dst.site : work.src.site;
  const int gpu = work.device();
  if (site.on_host() && gpu != kHost) {
    executor.refuse_capture(gpu, "the CPU would do the cast, so that the link carries 4-bit codes");
    if (site.memory != Memory::Pageable) executor.runtime().synchronize({gpu});
  }
  const bool waits = work.dst.site.on_host() != work.src.site.on_host() && !work.non_blocking;
  if (work.src.may_overlap(work.dst)) {
    executor.runtime().announce("temporary");
    work.src = set_aside(executor, work.src, site.device, work.src.element);
  }
  const FourBitCast cast(executor, work, site.device);
  cast.run(work);
  if (waits) executor.runtime().synchronize({gpu});
}

}  // namespace blit
