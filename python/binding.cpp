// A short way from Python into the dispatcher for the list operators. torch.ops converts a list
// item by item through pybind11, which costs more than copying a small tensor does.
#include <Python.h>
// Python.h must come first.
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>

namespace {

using TensorList = c10::List<at::Tensor>;

// Subclasses may override __torch_function__, which only torch.ops calls.
std::optional<TensorList> plain_tensors(PyObject* list) {
  if (!PyList_CheckExact(list)) return std::nullopt;
  TensorList tensors;
  tensors.reserve(PyList_GET_SIZE(list));
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); ++i) {
    PyObject* item = PyList_GET_ITEM(list, i);
    if (!THPVariable_CheckExact(item)) return std::nullopt;
    tensors.push_back(THPVariable_Unpack(item));
  }
  return tensors;
}

// call_pairwise(name, first, second, non_blocking) returns False if torch.ops must make the call.
PyObject* call_pairwise(PyObject* /*module*/, PyObject* arguments) {
  HANDLE_TH_ERRORS
  const char* name = nullptr;
  PyObject* first_list = nullptr;
  PyObject* second_list = nullptr;
  int non_blocking = 0;
  if (PyArg_ParseTuple(arguments, "sOOp", &name, &first_list, &second_list, &non_blocking) == 0)
    return nullptr;
  if (at::impl::torch_function_mode_enabled()) Py_RETURN_FALSE;
  // These outlive the call, so that no tensor's count falls back to Python's alone without the GIL.
  const std::optional<TensorList> first = plain_tensors(first_list);
  const std::optional<TensorList> second = plain_tensors(second_list);
  if (!first || !second) Py_RETURN_FALSE;
  {
    const pybind11::gil_scoped_release unlocked;
    torch::jit::Stack stack{*first, *second, non_blocking != 0};
    c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
  }
  Py_RETURN_TRUE;
  END_HANDLE_TH_ERRORS
}

PyMethodDef methods[] = {{"call_pairwise", call_pairwise, METH_VARARGS, nullptr}, {}};
PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_binding", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__binding() {
  return PyModule_Create(&definition);
}  // NOLINT(bugprone-reserved-identifier)
