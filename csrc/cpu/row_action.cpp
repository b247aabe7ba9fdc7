#include "csrc/cpu/row_action.h"

#include "csrc/cpu/buffer.h"

namespace blit::cpu {
namespace {

constexpr int64_t kPieceBytes = RowAction::kMaxCell * kMaxWidth;
constexpr int64_t kMinBroadcastRow = 64;
constexpr int64_t kMinTableCount = 1024;
using Piece = Buffer<kPieceBytes>;

Element computed_element(const Plan& plan) {
  const DType dtype = plan.conversion.dst.dtype;
  switch (plan.action) {
    case Action::Fill: return plan.conversion.dst;
    case Action::Add: return {is_integer(dtype) ? dtype : addend_dtype(dtype)};
    case Action::Sequence: return {is_integer(dtype) ? dtype : term_dtype(dtype)};
    default: return plan.conversion.src;
  }
}

// The dtype whose loop does the arithmetic of `dtype`.
DType loop_dtype(DType dtype) {
  if (is_integer(dtype)) return raw_dtype(width_of(dtype));
  return dtype == DType::Float || dtype == DType::ComplexFloat ? DType::Float : DType::Double;
}

// The first `width` bytes, over and over.
Bits128 repeat(Bits128 bits, int64_t width) {
  if (width == kMaxWidth) return bits;
  uint64_t word = bits.low & (~uint64_t{0} >> (64 - 8 * width));
  for (int64_t filled = 8 * width; filled < 64; filled *= 2) word |= word << filled;
  return {word, word};
}

template <class T>
void add_each(Address dst, const JointAxis& along, Bits128 pattern) {
  const T addend = reinterpret<T>(pattern);
  const int64_t stride = along.dst_stride;
  for (int64_t left = along.size; left > 0; --left, dst += stride) {
    store_unaligned(dst, static_cast<T>(load_unaligned<T>(dst) + addend));
  }
}

// Gathering single elements for a vector loop would cost more than the additions.
void add_each(DType dtype, Address dst, const JointAxis& along, Bits128 pattern) {
  switch (loop_dtype(dtype)) {
    case DType::Byte: return add_each<uint8_t>(dst, along, pattern);
    case DType::UInt16: return add_each<uint16_t>(dst, along, pattern);
    case DType::UInt32: return add_each<uint32_t>(dst, along, pattern);
    case DType::UInt64: return add_each<uint64_t>(dst, along, pattern);
    case DType::Float: return add_each<float>(dst, along, pattern);
    default: return add_each<double>(dst, along, pattern);
  }
}

}  // namespace

RowAction::RowAction(const Plan& plan, const Loops& loops, bool runs)
    : plan_(plan),
      loops_(loops),
      dst_width_(plan.dst_width()),
      src_width_(plan.src_width()),
      computed_(computed_element(plan)),
      write_(loops, plan.conversion.dst, computed_) {
  if (plan.action == Action::Convert && runs) evaluate_ = std::make_unique<Evaluator>(plan, loops);
  if (plan.count >= kMinTableCount) write_.tabulate();
  if (plan.action == Action::Cast) cast_each_ = find_scalar_cast(plan.conversion.dst, computed_);
  if (plan.action == Action::Fill || plan.action == Action::Add) {
    pattern_ = repeat(plan.value.bits, computed_.width());
  }
}

bool RowAction::is_row(const JointAxis& axis) const {
  if (axis.dst_stride != dst_width_) return false;
  if (!plan_.reads_source() || axis.src_stride == src_width_) return true;
  return axis.src_stride == 0 && plan_.action != Action::Swap && axis.size >= kMinBroadcastRow;
}

void RowAction::on_row(Address dst, Address src, const JointAxis& row, const Hints& hints) const {
  switch (plan_.action) {
    case Action::Copy:
    case Action::Cast:
      if (row.src_stride == 0) return broadcast_row(dst, src, row.size, hints);
      return write_(dst, src, row.size, hints);
    case Action::Convert: return (*evaluate_)(dst, src, row, hints);
    case Action::Swap: return swap_row(dst, src, row.size, hints);
    case Action::Fill: return loops_.fill(dst, row.size, dst_width_, pattern_, hints);
    case Action::Add: return add_row(dst, row.size, hints.ahead);
    case Action::Sequence: return sequence_row(dst, src, row.src_stride, row.size, hints);
  }
}

void RowAction::on_uniform_rows(Address dst, Address src, const JointAxis& along, int64_t length,
                                bool stream) const {
  const SpreadLoop spread = loops_.spread[dst_width_];
  const int64_t bytes = length * dst_width_;
  if (plan_.action == Action::Fill) {
    return spread(dst, address_of(&pattern_), {along.size, bytes, along.dst_stride, 0}, stream);
  }
  if (keeps_bits())
    return spread(dst, src, {along.size, bytes, along.dst_stride, along.src_stride}, stream);
  Piece values;
  for (int64_t done = 0; done < along.size; done += kMaxCell) {
    const int64_t now = std::min(kMaxCell, along.size - done);
    transfer_cells(values.address(), src + done * along.src_stride,
                   {now, dst_width_, along.src_stride}, 1, false);
    spread(dst + done * along.dst_stride, values.address(),
           {now, bytes, along.dst_stride, dst_width_}, stream);
  }
}

void RowAction::broadcast_row(Address dst, Address src, int64_t count, const Hints& hints) const {
  Bits128 bits{0, 0};
  if (keeps_bits()) {
    visit_width(static_cast<int>(dst_width_), [&](auto width) {
      bits = padded_bits(load_unaligned<Bits<decltype(width)::value>>(src));
    });
  } else {
    write_(address_of(&bits), src, 1);
  }
  loops_.fill(dst, count, dst_width_, repeat(bits, dst_width_), hints);
}

void RowAction::swap_row(Address a, Address b, int64_t count, const Hints& hints) const {
  if (keeps_bits()) return loops_.swap(a, b, count * dst_width_, hints);
  on_cells(a, b, {count, dst_width_, dst_width_}, 1, false);
}

void RowAction::add_row(Address dst, int64_t count, int64_t ahead) const {
  const AddLoop add = loops_.add[index_of(loop_dtype(computed_.dtype))];
  if (keeps_bits()) return add(dst, count * dst_width_, pattern_, ahead);
  const Element element = plan_.conversion.dst;
  if (element == Element{DType::Half} || element == Element{DType::BFloat16}) {
    const int64_t whole = count / kBundle * kBundle;
    loops_.add[index_of(element.dtype)](dst, whole * dst_width_, pattern_, ahead);
    if (whole == count) return;
    dst += whole * dst_width_;
    count -= whole;
  }
  const Converter read(loops_, computed_, element);
  const int64_t width = computed_.width();
  const int64_t most = kPieceBytes / width;
  Piece sums;
  for (; count > 0; count -= most, dst += most * dst_width_) {
    const int64_t now = std::min(most, count);
    read(sums.address(), dst, now, {false, ahead});
    add(sums.address(), now * width, pattern_, 0);
    write_(dst, sums.address(), now);
  }
}

void RowAction::sequence_row(Address dst, int64_t first, int64_t stride, int64_t count,
                             const Hints& hints) const {
  const SequenceLoop generate = loops_.sequence[index_of(loop_dtype(computed_.dtype))];
  const int64_t most = kPieceBytes / computed_.width();
  Piece terms;
  // The first piece ends on a cache line, so that the others are whole lines.
  int64_t now = count <= most ? count : most - dst % kLineBytes / dst_width_;
  for (; count > 0; now = std::min(most, count)) {
    generate(terms.address(), ceil_div(now, kBundle), plan_.value.bits.low, plan_.step, first,
             stride);
    write_(dst, terms.address(), now, {hints.stream, 0, hints.dst_ahead});
    dst += now * dst_width_;
    first += now * stride;
    count -= now;
  }
}

void RowAction::on_cells(Address dst, Address src, const JointAxis& along, int64_t length,
                         bool stream) const {
  const int64_t bytes = length * dst_width_;
  stream = stream && along.dst_stride == bytes;
  if (plan_.action == Action::Copy && !stream) {
    return loops_.copy_cells(dst, src, {along.size, bytes, along.dst_stride, along.src_stride});
  }
  if (cast_each_ != nullptr && length == 1 && !stream) return cast_each_(dst, src, along);
  const bool same_cast = plan_.action == Action::Cast && along.src_stride == 0 && !stream;
  if (plan_.action == Action::Fill || same_cast) {
    Piece cell;
    on_row(cell.address(), src, {length, dst_width_, src_width_}, {});
    return loops_.copy_cells(dst, cell.address(), {along.size, bytes, along.dst_stride, 0});
  }
  if (casts_directly(length) && !stream) return write_.convert_rows(dst, src, along, length);
  if (plan_.action == Action::Add && length == 1 && keeps_bits() && !is_complex(computed_.dtype)) {
    return add_each(computed_.dtype, dst, along, pattern_);
  }
  const int64_t most = cells_per_piece(length);
  for (int64_t done = 0; done < along.size; done += most) {
    on_few_cells(dst + done * along.dst_stride, src + done * along.src_stride,
                 {std::min(most, along.size - done), along.dst_stride, along.src_stride}, length,
                 stream);
  }
}

void RowAction::stream_cells(Address dst, Address src, const JointAxis& along, int64_t length,
                             int64_t cells_ahead) const {
  const int64_t ahead = cells_ahead * along.src_stride;
  const int64_t bytes = along.dst_stride;
  if (keeps_bits() && (dst | bytes) % kLineBytes == 0) {
    return loops_.stream_cells(dst, src, {along.size, bytes, bytes, along.src_stride}, ahead);
  }
  const int64_t most = cells_per_piece(length);
  const int64_t src_bytes = length * src_width_;
  const bool reads_every_line = along.src_stride < src_bytes + kLineBytes;
  for (int64_t done = 0; done < along.size; done += most) {
    const JointAxis piece{std::min(most, along.size - done), bytes, along.src_stride};
    const Address from = src + done * along.src_stride;
    reads_every_line ? prefetch_runs(from + ahead, piece.size * along.src_stride, 1, 0)
                     : prefetch_runs(from + ahead, src_bytes, piece.size, along.src_stride);
    transfer_cells(dst + done * bytes, from, piece, length, true);
  }
}

int64_t RowAction::cells_per_piece(int64_t length) const {
  const int64_t most = kPieceBytes / (length * std::max(dst_width_, src_width_));
  return most > kBundle ? most - most % kBundle : most;  // Whole bundles, and whole cache lines.
}

void RowAction::on_few_cells(Address dst, Address src, const JointAxis& along, int64_t length,
                             bool stream) const {
  if (plan_.action == Action::Copy || plan_.action == Action::Cast || evaluate_) {
    return transfer_cells(dst, src, along, length, stream);
  }
  const int64_t bytes = length * dst_width_;
  Piece piece;
  const Address packed = piece.address();
  if (plan_.action == Action::Sequence) {
    sequence_row(packed, src, along.src_stride, along.size, {});
  } else {
    loops_.copy_cells(packed, dst, {along.size, bytes, bytes, along.dst_stride});
  }
  if (plan_.action == Action::Swap) {
    // Within one dtype, the flip of the signs is the same in both directions.
    transfer_cells(dst, src, along, length, false);
    return transfer_cells(src, packed, {along.size, along.src_stride, bytes}, length, false);
  }
  if (plan_.action == Action::Add) add_row(packed, along.size * length, 0);
  loops_.copy_cells(dst, packed, {along.size, bytes, along.dst_stride, bytes});
}

// The evaluator writes lines of single elements, where they lie.
void RowAction::evaluate_cells(Address dst, Address src, const JointAxis& along, int64_t length,
                               bool stream) const {
  const int64_t src_bytes = length * src_width_;
  if (along.dst_stride == length * dst_width_) {
    Piece gathered;
    loops_.copy_cells(gathered.address(), src,
                      {along.size, src_bytes, src_bytes, along.src_stride});
    return (*evaluate_)(dst, gathered.address(), {along.size * length, dst_width_, src_width_},
                        {stream});
  }
  JointAxis line{length, dst_width_, src_width_};
  JointAxis lines = along;
  if (line.size < lines.size) std::swap(line, lines);
  for (int64_t i = 0; i < lines.size; ++i)
    (*evaluate_)(dst + i * lines.dst_stride, src + i * lines.src_stride, line, {});
}

// Gathers, converts and scatters, leaving out what it can.
void RowAction::transfer_cells(Address dst, Address src, const JointAxis& along, int64_t length,
                               bool stream) const {
  const int64_t dst_bytes = length * dst_width_;
  const int64_t src_bytes = length * src_width_;
  if (keeps_bits() && !stream) {
    return loops_.copy_cells(dst, src, {along.size, dst_bytes, along.dst_stride, along.src_stride});
  }
  if (evaluate_) return evaluate_cells(dst, src, along, length, stream);
  Piece gathered;
  if (along.src_stride != src_bytes) {
    loops_.copy_cells(gathered.address(), src,
                      {along.size, src_bytes, src_bytes, along.src_stride});
    src = gathered.address();
  }
  if (along.dst_stride == dst_bytes) return write_(dst, src, along.size * length, {stream, 0});
  Piece converted;
  write_(converted.address(), src, along.size * length);
  loops_.copy_cells(dst, converted.address(), {along.size, dst_bytes, along.dst_stride, dst_bytes});
}

}  // namespace blit::cpu
