// A Plan's action, on one row or one line of cells. The walks decide where.
#pragma once

#include "csrc/core/plan.h"
#include "csrc/cpu/evaluator.h"
#include "csrc/cpu/scalar_casts.h"

namespace blit::cpu {

class RowAction {
 public:
  static constexpr int64_t kMaxCell = 256;  // Elements.

  // Unless it `runs`, it reads no memory, and may only be asked questions.
  RowAction(const Plan& plan, const Loops& loops, bool runs);

  // Whether a row only moves or adds bits as they lie, at no cost for ragged ends.
  bool keeps_bits() const { return write_.keeps_bits() && plan_.action != Action::Convert; }

  // Whether on_cells() casts cells of this length where they lie, without gathering them.
  bool casts_directly(int64_t length) const {
    return plan_.action == Action::Cast && length >= kBundle && write_.is_one_step();
  }

  // Whether on_row() takes this axis.
  bool is_row(const JointAxis& axis) const;

  void on_row(Address dst, Address src, const JointAxis& row, const Hints& hints) const;

  // At each step of `along` lies a cell of `length` elements, contiguous on both sides. A
  // sequence's cells are single elements.
  void on_cells(Address dst, Address src, const JointAxis& along, int64_t length,
                bool stream) const;

  // The same for a Copy or a Cast that streams into a dense destination. It prefetches the cell
  // that is `cells_ahead` further on.
  void stream_cells(Address dst, Address src, const JointAxis& along, int64_t length,
                    int64_t cells_ahead) const;

  // At each step of `along` lies a row of `length` equal elements.
  void on_uniform_rows(Address dst, Address src, const JointAxis& along, int64_t length,
                       bool stream) const;

 private:
  void broadcast_row(Address dst, Address src, int64_t count, const Hints& hints) const;
  void swap_row(Address a, Address b, int64_t count, const Hints& hints) const;
  void add_row(Address dst, int64_t count, int64_t ahead) const;
  void sequence_row(Address dst, int64_t first, int64_t stride, int64_t count,
                    const Hints& hints) const;

  void evaluate_cells(Address dst, Address src, const JointAxis& along, int64_t length,
                      bool stream) const;
  int64_t cells_per_piece(int64_t length) const;
  // These take no more cells than fit a buffer.
  void on_few_cells(Address dst, Address src, const JointAxis& along, int64_t length,
                    bool stream) const;
  void transfer_cells(Address dst, Address src, const JointAxis& along, int64_t length,
                      bool stream) const;

  const Plan& plan_;
  const Loops& loops_;
  int64_t dst_width_;
  int64_t src_width_;
  Element computed_;  // What is written from: the source, or the type of the arithmetic.
  Converter write_;
  std::unique_ptr<const Evaluator> evaluate_;  // Convert.
  ScalarCast cast_each_ = nullptr;
  Bits128 pattern_{0, 0};  // The value of a Fill or an Add, repeated.
};

}  // namespace blit::cpu
