// The switch, and the list of the operators that it serves.
#include <ATen/core/dispatch/Dispatcher.h>

#include "ops/drop_in/served.h"
#include "ops/include/torch_blit/ops.h"

namespace blit::drop_in {

ServedOperator::ServedOperator(c10::OperatorName name, torch::CppFunction kernel,
                               std::vector<std::string> calls)
    : number_(all().size()),
      name_(std::move(name)),
      kernel_(std::move(kernel)),
      calls_(std::move(calls)) {
  all().push_back(this);
}

std::vector<ServedOperator*>& ServedOperator::all() {
  static auto* const operators = new std::vector<ServedOperator*>;
  return *operators;
}

void ServedOperator::install(torch::Library& library) {
  const auto find = [](const std::string& name) {
    const size_t dot = name.find('.');
    return c10::Dispatcher::singleton().findSchemaOrThrow(
        name.substr(0, dot).c_str(), dot == std::string::npos ? "" : &name[dot + 1]);
  };
  const c10::OperatorHandle op = find(c10::toString(name_));
  kernels_.add(op);
  kernels_.add(find("aten::copy_"));
  for (const std::string& called : calls_) kernels_.add(find(called));
  if (!op.hasKernelForDispatchKey(c10::DispatchKey::BackendSelect))  // Someone else's.
    library.impl(c10::toString(name_).c_str(), std::move(kernel_));
}

namespace {

// Never undone, since another thread may be inside a kernel. Until now the dispatcher skips this
// key, so no thread reads the entries that this fills.
const torch::Library* register_kernels() {
  auto* library = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::BackendSelect,
                                     __FILE__, __LINE__);
  for (ServedOperator* op : ServedOperator::all()) op->install(*library);
  return library;
}

c10::List<TallyRow> report() {
  std::vector<std::string> names;
  for (const ServedOperator* op : ServedOperator::all()) names.push_back(op->name());
  return tally_rows(names);
}

TORCH_LIBRARY_FRAGMENT(blit, m) {
  m.def("_enable() -> ()", torch_blit::enable);
  m.def("_disable() -> ()", torch_blit::disable);
  m.def("_is_enabled() -> bool", torch_blit::is_enabled);
  m.def("_report() -> ((str, bool, str, int, int)[])", report);
}

}  // namespace
}  // namespace blit::drop_in

namespace torch_blit {

void enable() {
  [[maybe_unused]] static const torch::Library* const kernels = blit::drop_in::register_kernels();
  if (is_enabled()) return;
  blit::drop_in::clear_tally(blit::drop_in::ServedOperator::all().size());
  blit::drop_in::switched_on = true;
}

void disable() { blit::drop_in::switched_on = false; }

bool is_enabled() { return blit::drop_in::switched_on; }

}  // namespace torch_blit
