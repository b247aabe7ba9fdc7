// Planning a small block takes far longer than copying it. But all blocks are alike, so one table
// of rows serves them all. A cast gathers some into a buffer, converts that, and scatters them.
#include "csrc/cpu/blocks.h"

#include <bit>

namespace blit::cpu {
namespace {

constexpr int64_t kBlockBytesPerThread = 64 << 10;
constexpr int64_t kMinPlannedCount = 4096;  // Elements that repay a Plan of their own.
constexpr int64_t kLongRowBytes = 64;       // No Plan would copy such rows much faster.
constexpr int64_t kMaxBlocksAtOnce = 256;
constexpr int64_t kCastCountAtOnce = 4 * kMinPlannedCount;

using Ends = LayerOrigin;  // Where a block or a row is on both sides.

void copy_on_this_thread(const Pair& pair, const PlanLimits& limits) {
  plan_copy(pair, limits, [](const Plan& plan) {
    run(plan, [](int64_t count, int64_t, const RangeBody& body) { body(0, count); });
  });
}

// A block's runs that are contiguous on both sides, which have one element type.
class RowTable {
 public:
  explicit RowTable(const Pair& block)
      : axes_(common_axes(block).value()), row_bytes_(block.dst.element.width()) {
    sort_and_merge(axes_, &JointAxis::dst_stride);
    if (!axes_.empty() && axes_[0].dst_stride == row_bytes_ && axes_[0].src_stride == row_bytes_)
      row_bytes_ *= axes_.take(0).size;
  }

  int64_t row_bytes() const { return row_bytes_; }

  void copy(std::span<const Ends> blocks) {
    if (rows_.empty()) list_rows();
    if (row_bytes_ > kMaxWidth || !std::has_single_bit(static_cast<uint64_t>(row_bytes_))) {
      for (const Ends& block : blocks) {
        for (const Ends& row : rows_) copy_row(block, row, row_bytes_);
      }
      return;
    }
    // Where the indexed axis is the innermost, neighbouring blocks share their cache lines.
    visit_width(static_cast<int>(row_bytes_), [&](auto width) {
      for (const Ends row : rows_) {
        for (const Ends& block : blocks) copy_row(block, row, width);
      }
    });
  }

 private:
  static void copy_row(Ends block, Ends row, int64_t bytes) {
    memcpy(pointer_at(block.dst + row.dst), pointer_at(block.src + row.src), bytes);
  }

  void list_rows() {
    rows_.reserve(count_of(axes_));
    rows_.push_back({0, 0});
    for (const JointAxis& axis : axes_) {
      const int64_t inner = std::ssize(rows_);
      for (int64_t i = 0; i < inner * (axis.size - 1); ++i)
        rows_.push_back({rows_[i].dst + axis.dst_stride, rows_[i].src + axis.src_stride});
    }
  }

  JointAxes axes_;
  int64_t row_bytes_;
  std::vector<Ends> rows_;
};

// Calls `copy` with the valid blocks among the batch's [begin, end), `most` at a time.
template <class Copy>
void for_each_handful(const BlockBatch& batch, int64_t begin, int64_t end, int64_t most,
                      const Copy& copy) {
  Ends blocks[kMaxBlocksAtOnce];
  int64_t count = 0;
  int64_t layer = begin / batch.entries;
  int64_t entry = begin % batch.entries;
  const auto advance = [&](Address& address, const BlockIndex& side) {
    const int64_t index = pointer_at<const int64_t>(side.indices)[entry];
    if (index < 0 || index >= side.blocks) return false;
    address += (side.packed ? entry : index) * side.stride;
    return true;
  };
  for (int64_t item = begin; item < end; ++item) {
    Ends& block = blocks[count] = batch.layers[layer];
    if (advance(block.dst, batch.dst) && advance(block.src, batch.src)) ++count;
    if (count == most || (item == end - 1 && count > 0)) {
      copy(std::span<const Ends>(blocks, count));
      count = 0;
    }
    if (++entry == batch.entries) {
      entry = 0;
      ++layer;
    }
  }
}

void cast_through_buffers(const BlockBatch& batch, const PlanLimits& limits, int64_t begin,
                          int64_t end) {
  const Pair& block = batch.block;
  const int64_t most = std::min({kCastCountAtOnce / block.count, kMaxBlocksAtOnce, end - begin});
  const int64_t src_bytes = block.count * block.src.element.width();
  const int64_t dst_bytes = block.count * block.dst.element.width();
  std::vector<Bits128> before(ceil_div<int64_t>(most * src_bytes, sizeof(Bits128)));
  std::vector<Bits128> after(ceil_div<int64_t>(most * dst_bytes, sizeof(Bits128)));
  RowTable gather({Layout::contiguous(0, block.src.element, block.count), block.src, block.count});
  RowTable scatter({block.dst, Layout::contiguous(0, block.dst.element, block.count), block.count});
  std::vector<Ends> in;
  std::vector<Ends> out;
  for_each_handful(batch, begin, end, most, [&](std::span<const Ends> blocks) {
    in.clear();
    out.clear();
    for (int64_t i = 0; i < std::ssize(blocks); ++i) {
      in.push_back({address_of(before.data()) + i * src_bytes, blocks[i].src});
      out.push_back({blocks[i].dst, address_of(after.data()) + i * dst_bytes});
    }
    const int64_t count = std::ssize(blocks) * block.count;
    gather.copy(in);
    copy_on_this_thread(
        {Layout::contiguous(address_of(after.data()), block.dst.element, count),
         Layout::contiguous(address_of(before.data()), block.src.element, count), count},
        limits);
    scatter.copy(out);
  });
}

void copy_range(const BlockBatch& batch, const PlanLimits& limits, int64_t begin, int64_t end) {
  const bool small = batch.block.count < kMinPlannedCount;
  if (batch.block.conversion().moves_bits()) {
    RowTable rows(batch.block);
    if (small || rows.row_bytes() >= kLongRowBytes) {
      return for_each_handful(batch, begin, end, kMaxBlocksAtOnce,
                              [&](std::span<const Ends> blocks) { rows.copy(blocks); });
    }
  }
  if (small) return cast_through_buffers(batch, limits, begin, end);
  Pair pair = batch.block;
  for_each_handful(batch, begin, end, 1, [&](std::span<const Ends> blocks) {
    pair.dst.data = blocks[0].dst;
    pair.src.data = blocks[0].src;
    copy_on_this_thread(pair, limits);
  });
}

}  // namespace

void run(const BlockBatch& batch, const PlanLimits& limits, ParallelFor parallel_for) {
  const int64_t block_bytes = batch.block.count * batch.block.dst.element.width();
  parallel_for(std::ssize(batch.layers) * batch.entries,
               ceil_div(kBlockBytesPerThread, block_bytes),
               [&](int64_t begin, int64_t end) { copy_range(batch, limits, begin, end); });
}

}  // namespace blit::cpu
