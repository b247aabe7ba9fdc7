// fill_, add_ and sequence_: one tensor, and a scalar operand.
#include "csrc/core/operand.h"
#include "csrc/core/overlap.h"
#include "csrc/routes/side.h"
#include "ops/arguments/layouts.h"
#include "ops/arguments/scalars.h"
#include "ops/dispatch/operator.h"
#include "ops/runtime/call.h"

namespace blit::ops {
namespace {

void check_destination(Op op, const Tensor& dst) {
  check_tensor(op, {"dst", dst});
  check_not_packed(op, {"dst", dst});
}

// For add_ and sequence_, whose operands may not lose their fraction or imaginary part.
void check_arithmetic(Op op, const Tensor& dst, const char* name, at::ScalarType operand) {
  const DType dtype = element_of(dst).dtype;
  BLIT_CHECK(op, dtype != DType::Bool, "dst is bool, which has no arithmetic");
  BLIT_CHECK(op, is_complex(dtype) || !c10::isComplexType(operand), name,
             " is complex, but dst is ", name_of(dtype));
  BLIT_CHECK(op, !is_integer(dtype) || c10::isIntegralType(operand, true), "dst is ",
             name_of(dtype), ", so ", name, " must be an integer, but it is ", dtype_text(operand));
}

void check_one_element(Op op, const Tensor& dst, const Argument& value) {
  check_tensor(op, value);
  check_not_packed(op, value);
  check_readable(op, {"dst", dst}, value);
  check_single(op, value);
  BLIT_CHECK(op, value->is_cpu() || value->device() == dst.device() || dst.is_meta(), value,
             " is on ", value->device(), ", but must be on the CPU or with dst on ", dst.device());
}

void check_sequence(Op op, const Tensor& dst, at::ScalarType start, const Scalar& step) {
  check_destination(op, dst);
  BLIT_CHECK(op, !dst.is_complex(), "dst is ", dtype_text(dst.scalar_type()), ", but must be real");
  check_arithmetic(op, dst, "start", start);
  check_arithmetic(op, dst, "step", step.type());
}

Operand locate(Op /*op*/, Call& /*call*/, const Update& update, const Scalar& value) {
  return operand_of(value, update.action, update.dst.element);
}

Operand locate(Op op, Call& call, const Update& update, const Argument& value) {
  const Layout layout = layout_to_read(op, value);
  if (value->is_cpu())
    return host_operand(layout.data, layout.element, update.action, update.dst.element);
  if (overlap(update.dst, layout) == Overlap::No) return {{}, layout.data, layout.element};
  // Every block reads the value, and the first may have overwritten it before the last starts.
  const Site site = Site::gpu(device_number(value.tensor));
  const Side saved = set_aside(call.executor(), {layout.data, layout.element, site, {}},
                               site.device, layout.element);
  return {{}, saved.data, layout.element};
}

template <class Value>
void run_update(Op op, Action action, const Tensor& dst, const Value& value,
                const Scalar& step = 0) {
  if (dst.is_meta() || dst.numel() == 0) return;
  Update update{action, layout_to_write(op, {"dst", dst}), {}};
  if (action != Action::Fill) check_distinct_elements(op, {"dst", dst}, update.dst);
  if (action == Action::Sequence)
    update.step = operand_of(step, action, update.dst.element).bits.low;
  Call::run(op, [&](Call& call) {
    call.runtime().announce(dst.is_cuda() ? "gpu" : "cpu");
    update.value = locate(op, call, update, value);
    call.executor().update({device_number(dst)}, update);
  });
}

void fill_(const Tensor& dst, const Scalar& value) {
  check_destination("fill_", dst);
  check_fill_value("fill_", {"dst", dst}, value);
  run_update("fill_", Action::Fill, dst, value);
}

void fill_tensor_(const Tensor& dst, const Tensor& value) {
  check_destination("fill_", dst);
  check_one_element("fill_", dst, {"value", value});
  check_cast("fill_", dst.scalar_type(), value.scalar_type());
  run_update("fill_", Action::Fill, dst, Argument{"value", value});
}

void add_(const Tensor& dst, const Scalar& value) {
  check_destination("add_", dst);
  check_arithmetic("add_", dst, "value", value.type());
  run_update("add_", Action::Add, dst, value);
}

void add_tensor_(const Tensor& dst, const Tensor& value) {
  check_destination("add_", dst);
  check_one_element("add_", dst, {"value", value});
  check_arithmetic("add_", dst, "value", value.scalar_type());
  run_update("add_", Action::Add, dst, Argument{"value", value});
}

void sequence_(const Tensor& dst, const Scalar& start, const Scalar& step) {
  check_sequence("sequence_", dst, start.type(), step);
  run_update("sequence_", Action::Sequence, dst, start, step);
}

void sequence_tensor_(const Tensor& dst, const Tensor& start, const Scalar& step) {
  check_sequence("sequence_", dst, start.scalar_type(), step);
  check_one_element("sequence_", dst, {"start", start});
  run_update("sequence_", Action::Sequence, dst, Argument{"start", start}, step);
}

Tensor single_element(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor().reshape({}) : Tensor();
}

// For sequence_ too: every element has derivative 1 by `start`.
void derive_fill(Values values) {
  record_assignment(values[0].toTensor(), single_element(values[1]));
}

void derive_add(Values values) {
  const Tensor& dst = values[0].toTensor();
  const Tensor value = single_element(values[1]);
  // Adding a constant leaves the history as it is.
  if (!is_tracked(value)) return;
  record_assignment(dst, widened(dst, dst).add(widened(value, dst)));
}

TORCH_LIBRARY_FRAGMENT(blit, m) {
  define<fill_tensor_>(m, "fill_.Tensor(Tensor(a!) dst, Tensor value) -> ()",
                       {derive_fill, addressing::kUniform});
  define<fill_>(m, "fill_(Tensor(a!) dst, Scalar value) -> ()",
                {derive_fill, addressing::kUniform});
  define<add_tensor_>(m, "add_.Tensor(Tensor(a!) dst, Tensor value) -> ()",
                      {derive_add, addressing::kUniform});
  define<add_>(m, "add_(Tensor(a!) dst, Scalar value) -> ()", {derive_add, addressing::kUniform});
  define<sequence_tensor_>(m, "sequence_.Tensor(Tensor(a!) dst, Tensor start, Scalar step=1) -> ()",
                           {derive_fill, addressing::kPosition});
  define<sequence_>(m, "sequence_(Tensor(a!) dst, Scalar start=0, Scalar step=1) -> ()",
                    {derive_fill, addressing::kPosition});
}

}  // namespace
}  // namespace blit::ops

namespace torch_blit {

void fill_(const at::Tensor& dst, const at::Tensor& value) {
  blit::ops::dispatch<blit::ops::fill_tensor_>(dst, value);
}

void fill_(const at::Tensor& dst, const at::Scalar& value) {
  blit::ops::dispatch<blit::ops::fill_>(dst, value);
}

void add_(const at::Tensor& dst, const at::Tensor& value) {
  blit::ops::dispatch<blit::ops::add_tensor_>(dst, value);
}

void add_(const at::Tensor& dst, const at::Scalar& value) {
  blit::ops::dispatch<blit::ops::add_>(dst, value);
}

void sequence_(const at::Tensor& dst, const at::Tensor& start, const at::Scalar& step) {
  blit::ops::dispatch<blit::ops::sequence_tensor_>(dst, start, step);
}

void sequence_(const at::Tensor& dst, const at::Scalar& start, const at::Scalar& step) {
  blit::ops::dispatch<blit::ops::sequence_>(dst, start, step);
}

}  // namespace torch_blit
