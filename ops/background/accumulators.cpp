// A parameter forgets its gradient accumulator when its data changes device. DDP has its hooks on
// that one, and would never hear of a gradient again. So Sleeper gives it back.
#include <torch/csrc/autograd/variable.h>
#include <torch/custom_class.h>
#include <torch/library.h>

namespace blit::ops {
namespace {

struct Accumulators : torch::CustomClassHolder {
  using Meta = torch::autograd::AutogradMeta;
  std::vector<decltype(Meta::grad_accumulator_)> kept;  // They are weak.

  explicit Accumulators(const std::vector<at::Tensor>& leaves) {
    for (const at::Tensor& leaf : leaves) {
      Meta* meta = torch::autograd::impl::materialize_autograd_meta(leaf);
      const std::lock_guard lock(meta->mutex_);
      kept.push_back(meta->grad_accumulator_);
    }
  }

  void restore(int64_t index, const at::Tensor& leaf) const {
    Meta* meta = torch::autograd::impl::materialize_autograd_meta(leaf);
    const std::lock_guard lock(meta->mutex_);
    if (!kept.at(index).expired()) meta->grad_accumulator_ = kept[index];
  }
};

TORCH_LIBRARY_FRAGMENT(blit, m) {
  m.class_<Accumulators>("_Accumulators")
      .def(torch::init<std::vector<at::Tensor>>())
      .def("restore", &Accumulators::restore);
}

}  // namespace
}  // namespace blit::ops
