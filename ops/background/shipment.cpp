// One upload of an offloaded block's weights, into a part of a buffer that will be used again.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty.h>
#include <c10/core/InferenceMode.h>
#include <torch/custom_class.h>
#include <torch/library.h>

#include "ops/background/start_copy.h"
#include "ops/include/torch_blit/ops.h"

namespace blit::ops {
namespace {

// Not by the dispatcher, which would take longer and show it to the user's modes.
at::Tensor tensor_on(c10::Storage storage, caffe2::TypeMeta dtype, at::IntArrayRef sizes,
                     at::IntArrayRef strides, int64_t offset = 0) {
  const c10::DispatchKeySet keys(c10::computeDispatchKey({}, {}, storage.device()));
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, dtype);
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

bool have_one_layout(const at::Tensor& a, const at::Tensor& b) {
  return a.dtype() == b.dtype() && a.sizes() == b.sizes() && a.strides() == b.strides();
}

class Shipment : public torch::CustomClassHolder {
 public:
  // Each copy starts at its offset in bytes, and has the strides that Tensor.to would give it.
  Shipment(const std::vector<at::Tensor>& sources, const at::Tensor& buffer,
           const std::vector<int64_t>& offsets)
      : originals_(sources) {
    const c10::InferenceMode counts_versions(false);
    for (size_t i = 0; i < sources.size(); ++i) {
      const at::Tensor& source = sources_.emplace_back(sources[i].tensor_data());
      versions_.push_back(version_of(source));
      const std::vector<int64_t> strides =
          source.is_non_overlapping_and_dense()
              ? source.strides().vec()
              : at::infer_dense_strides(source.sizes(), source.strides());
      copies_.push_back(tensor_on(buffer.storage(), source.dtype(), source.sizes(), strides,
                                  offsets.at(i) / source.element_size()));
    }
    progress_ = start_copy(copies_, sources_);
  }

  std::vector<at::Tensor> sources() const { return sources_; }

  // Whether the tensors that were sent have been neither written nor pointed elsewhere since.
  bool is_up_to_date() const {
    for (size_t i = 0; i < originals_.size(); ++i) {
      const at::Tensor& now = originals_[i];
      const at::Tensor& sent = sources_[i];
      if (!now.is_alias_of(sent) || now.storage_offset() != sent.storage_offset() ||
          !have_one_layout(now, sent) || version_of(now) != versions_[i])
        return false;
    }
    return true;
  }

  // The copies, for the current stream. Each is on a storage of its own, which lives for as long as
  // anyone has a view of it. As `parameters`, they need gradients where their sources do.
  std::vector<at::Tensor> lend(bool parameters) {
    const c10::InferenceMode counts_versions(false);
    std::vector<at::Tensor> lent;
    for (const at::Tensor& copy : copies_) {
      const auto let_go = [](void* buffer) { delete static_cast<c10::Storage*>(buffer); };
      const c10::Storage storage(
          c10::Storage::use_byte_size_t(), copy.nbytes(),
          {copy.data_ptr(), new c10::Storage(copy.storage()), let_go, copy.device()},
          copy.storage().allocator());
      loans_.push_back(storage.getWeakStorageImpl());
      lent.push_back(tensor_on(storage, copy.dtype(), copy.sizes(), copy.strides()));
      if (parameters && originals_[lent.size() - 1].requires_grad())
        lent.back().set_requires_grad(true);
    }
    while (!wait_for(*progress_, /*non_blocking=*/true, kLong)) {
    }
    return lent;
  }

  // Once the block has returned: the positions of the loans that it wrote, or pointed elsewhere.
  std::vector<int64_t> changed(const std::vector<at::Tensor>& lent) const {
    await_arrival();  // Or a pinned source could be written before it has been read.
    std::vector<int64_t> positions;
    for (size_t i = 0; i < lent.size(); ++i) {
      const at::Tensor& copy = copies_.at(i);
      if (version_of(lent[i]) != 0 || lent[i].const_data_ptr() != copy.const_data_ptr() ||
          !have_one_layout(lent[i], copy))
        positions.push_back(static_cast<int64_t>(i));
    }
    return positions;
  }

  // A view that is still in use, as when a block returns a part of its weight, gets other memory.
  void reclaim() {
    const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
    for (; !loans_.empty(); loans_.pop_back()) {
      const c10::Storage kept(loans_.back().lock());
      if (!kept) continue;
      const at::Tensor bytes = tensor_on(kept, caffe2::TypeMeta::Make<uint8_t>(),
                                         {static_cast<int64_t>(kept.nbytes())}, {1});
      const at::Tensor own = at::empty(bytes.sizes(), bytes.options());
      torch_blit::copy_(own, bytes);
      kept.set_data_ptr_noswap(own.storage().set_data_ptr({}));
    }
    await_arrival();
  }

 private:
  static constexpr std::chrono::hours kLong{1};

  void await_arrival() const {
    while (!progress_->reaches(Progress::Stage::Issued, kLong)) {
    }
    if (progress_->has_ended()) return;
    for (const SharedFence& end : progress_->ends()) end->wait();
  }

  std::vector<at::Tensor> originals_;
  std::vector<at::Tensor> sources_;  // Their memory, as it was sent.
  std::vector<int64_t> versions_;
  std::vector<at::Tensor> copies_;
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> loans_;
  std::shared_ptr<Progress> progress_;
};

TORCH_LIBRARY_FRAGMENT(blit, m) {
  m.class_<Shipment>("_Shipment")
      .def(torch::init<std::vector<at::Tensor>, at::Tensor, std::vector<int64_t>>())
      .def("sources", &Shipment::sources)
      .def("is_up_to_date", &Shipment::is_up_to_date)
      .def("lend", &Shipment::lend)
      .def("changed", &Shipment::changed)
      .def("reclaim", &Shipment::reclaim);
}

}  // namespace
}  // namespace blit::ops
