#include "ops/indices.h"

#include "csrc/link/sparse.h"
#include "ops/layouts.h"

namespace blit::ops {
namespace {

std::optional<link::InvalidKey> find_on_host(const Layout& indices, int64_t count, int64_t limit) {
  const int64_t stride = indices.axes.empty() ? 0 : indices.axes[0].stride;
  for (int64_t i = 0; i < count; ++i) {
    const Address address = indices.data + i * stride;
    int64_t index = indices.element.dtype == DType::Int ? load_unaligned<int32_t>(address)
                                                        : load_unaligned<int64_t>(address);
    if (indices.element.neg) index = static_cast<int64_t>(-static_cast<uint64_t>(index));
    if (index < 0 || index >= limit) return link::InvalidKey{i, index};
  }
  return std::nullopt;
}

}  // namespace

void check_index_tensor(Op op, const Argument& indices) {
  check_tensor(op, indices);
  BLIT_CHECK(op, indices->dim() == 1, indices, " must be 1-D, but is ", shape_text(indices.tensor));
  BLIT_CHECK(op, indices->scalar_type() == at::kInt || indices->scalar_type() == at::kLong, indices,
             " must be int32 or int64, but is ", dtype_text(indices->scalar_type()));
}

void check_index_range(Op op, Call& call, const Argument& indices, int64_t limit,
                       const std::string& what) {
  const int64_t count = indices->numel();
  const int device = device_of(indices.tensor);
  std::optional<link::InvalidKey> invalid;
  if (device == link::kHost) {
    invalid = find_on_host(layout_to_read(op, indices), count, limit);
  } else {
    call.executor().refuse_capture(device,
                                   "checking indices on the GPU waits, unless skip_invalid=True");
    const Address keys = packed_copy(op, call, indices, {DType::Long}, device);
    invalid = link::find_invalid_key(call.executor(), device, keys, count, limit);
  }
  TORCH_CHECK_INDEX(!invalid, "blit.", op, ": ", indices, "[", invalid->position, "] is ",
                    invalid->key, ", but ", what);
}

Address packed_copy(Op op, Call& call, const Argument& source, Element element, int device) {
  const int64_t count = source->numel();
  const int64_t bytes = count * element.width();
  const Layout layout = layout_to_read(op, source);
  const link::Site from = call.site_of(source.tensor, layout.span(), false);
  const link::Site to =
      device == link::kHost || from.on_host() ? link::Site{} : link::Site::gpu(device);
  const Address packed = call.runtime().allocate(to, bytes);
  link::copy(call.executor(),
             {{Layout::contiguous(packed, element, count), layout, count}, to, from});
  if (to.device == device) return packed;
  const Address uploaded = call.runtime().allocate(link::Site::gpu(device), bytes);
  link::upload_now(call.executor(), device, uploaded, packed, bytes);
  return uploaded;
}

}  // namespace blit::ops
