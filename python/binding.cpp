// A short way from Python into the dispatcher, for copy_ and the list operators. torch.ops converts
// and boxes each argument, which costs more than copying a small tensor does.
//
// One build serves every Python, so it may use only the stable ABI. PyTorch's headers do not
// compile with Py_LIMITED_API, so the wheel's build audits the result instead.
#include <Python.h>
// Python.h must come first.
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/forward_grad.h>
#include <torch/csrc/autograd/python_variable.h>

namespace {

// Borrows Python's tensors. Taking a reference to one would touch its Python object too.
class BorrowedTensors {
 public:
  BorrowedTensors() = default;
  BorrowedTensors(const BorrowedTensors&) = delete;
  BorrowedTensors& operator=(const BorrowedTensors&) = delete;
  ~BorrowedTensors() {
    for (at::Tensor& tensor : tensors_) tensor.unsafeReleaseTensorImpl();
  }

  bool borrow_all(PyObject* list) {
    if (!PyList_CheckExact(list)) return false;
    const Py_ssize_t size = PyList_Size(list);
    tensors_.reserve(size);
    for (Py_ssize_t i = 0; i < size; ++i) {
      if (!borrow(PyList_GetItem(list, i))) return false;
    }
    return true;
  }

  // False if a tensor needs more of the layers above the operator than a version bump: a subclass
  // may have __torch_function__, autograd must record, and inference tensors have rules.
  bool borrow(PyObject* item) {
    if (!THPVariable_CheckExact(item)) return false;
    c10::TensorImpl* impl = THPVariable_Unpack(item).unsafeGetTensorImpl();
    if (!impl->unsafe_storage() || (impl->is_inference() && !inference_mode_)) return false;
    if (grad_mode_ && impl->autograd_meta() != nullptr && impl->requires_grad()) return false;
    tensors_.emplace_back(
        c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim(impl));
    return true;
  }

  bool borrow_unless_none(PyObject* item) { return item == Py_None || borrow(item); }

  std::optional<at::Tensor> optional() const {
    return tensors_.empty() ? std::nullopt : std::optional(tensors_[0]);
  }

  at::TensorList list() const { return tensors_; }

  void bump_versions() const {
    for (const at::Tensor& tensor : tensors_) {
      if (!tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
    }
  }

 private:
  const bool grad_mode_ = c10::GradMode::is_enabled();
  const bool inference_mode_ = c10::InferenceMode::is_enabled();
  c10::SmallVector<at::Tensor, 1> tensors_;
};

bool has_modes() {
  const c10::DispatchKeySet modes =
      c10::impl::tls_local_dispatch_key_set().included_ - c10::default_included_set;
  return !modes.empty() || at::impl::torch_function_mode_enabled() ||
         torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr;
}

template <class... Parameters>
auto find_operator(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<void(Parameters...)>();
}

template <class Operator, class... Arguments>
void call_below_autograd(const Operator& op, const Arguments&... arguments) {
  // Not pybind11's guard, which reaches into the interpreter's state.
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> unlocked(PyEval_SaveThread(),
                                                                          PyEval_RestoreThread);
  const at::AutoDispatchBelowADInplaceOrView below;
  op.call(arguments...);
}

using OptionalTensor = const std::optional<at::Tensor>&;

// Each of these returns False if torch.ops must make the call. Its caller keeps the lists to itself
// until it returns.

// call_pairwise(name, first, second, non_blocking)
PyObject* call_pairwise(PyObject* /*module*/, PyObject* arguments) {
  HANDLE_TH_ERRORS
  const char* name = nullptr;
  PyObject* given[2];
  int non_blocking = 0;
  if (PyArg_ParseTuple(arguments, "sOOp", &name, &given[0], &given[1], &non_blocking) == 0)
    return nullptr;
  BorrowedTensors first;
  BorrowedTensors second;
  if (has_modes() || !first.borrow_all(given[0]) || !second.borrow_all(given[1])) Py_RETURN_FALSE;
  const auto op = find_operator<at::TensorList, at::TensorList, bool>(name);
  call_below_autograd(op, first.list(), second.list(), non_blocking != 0);
  first.bump_versions();
  if (op.schema().arguments()[1].alias_info() != nullptr) second.bump_versions();
  Py_RETURN_TRUE;
  END_HANDLE_TH_ERRORS
}

// foreach_convert_(dsts, srcs, scale, seed, non_blocking)
PyObject* foreach_convert_(PyObject* /*module*/, PyObject* arguments) {
  HANDLE_TH_ERRORS
  PyObject* given[4];
  int non_blocking = 0;
  if (PyArg_ParseTuple(arguments, "OOOOp", &given[0], &given[1], &given[2], &given[3],
                       &non_blocking) == 0)
    return nullptr;
  BorrowedTensors dsts;
  BorrowedTensors srcs;
  BorrowedTensors scale;
  BorrowedTensors seed;
  if (has_modes() || !dsts.borrow_all(given[0]) || !srcs.borrow_all(given[1]) ||
      !scale.borrow_unless_none(given[2]) || !seed.borrow_unless_none(given[3]))
    Py_RETURN_FALSE;
  static const auto op =
      find_operator<at::TensorList, at::TensorList, OptionalTensor, OptionalTensor, bool>(
          "blit::foreach_convert_");
  call_below_autograd(op, dsts.list(), srcs.list(), scale.optional(), seed.optional(),
                      non_blocking != 0);
  dsts.bump_versions();
  Py_RETURN_TRUE;
  END_HANDLE_TH_ERRORS
}

// copy_(dst, src, non_blocking)
PyObject* copy_(PyObject* /*module*/, PyObject* arguments) {
  HANDLE_TH_ERRORS
  PyObject* given[2];
  int non_blocking = 0;
  if (PyArg_ParseTuple(arguments, "OOp", &given[0], &given[1], &non_blocking) == 0) return nullptr;
  BorrowedTensors dst;
  BorrowedTensors src;
  if (has_modes() || !dst.borrow(given[0]) || !src.borrow(given[1])) Py_RETURN_FALSE;
  static const auto op =
      find_operator<const at::Tensor&, const at::Tensor&, bool, OptionalTensor>("blit::copy_");
  call_below_autograd(op, dst.list()[0], src.list()[0], non_blocking != 0, std::nullopt);
  dst.bump_versions();
  Py_RETURN_TRUE;
  END_HANDLE_TH_ERRORS
}

PyMethodDef methods[] = {{"call_pairwise", call_pairwise, METH_VARARGS, nullptr},
                         {"foreach_convert_", foreach_convert_, METH_VARARGS, nullptr},
                         {"copy_", copy_, METH_VARARGS, nullptr},
                         {}};
PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_binding", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__binding() { return PyModule_Create(&definition); }
