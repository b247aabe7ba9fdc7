// PyTorch's tracer records the in-place operators by itself, but cannot record a Device argument.
#include <ATen/TracerMode.h>
#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/library.h>

#include "ops/include/torch_blit/ops.h"

namespace blit::ops {
namespace {

at::Tensor trace_to_copy(const at::Tensor& src, std::optional<at::Device> device,
                         std::optional<at::ScalarType> dtype, bool non_blocking,
                         std::optional<at::MemoryFormat> memory_format, bool pin_memory) {
  namespace tracer = torch::jit::tracer;
  const std::shared_ptr<tracer::TracingState>& state = tracer::getTracingState();
  at::Tensor result;
  {
    const at::tracer::impl::NoTracerDispatchMode untraced;
    result = torch_blit::to_copy(src, device, dtype, non_blocking, memory_format, pin_memory);
  }
  if (!state) return result;
  torch::jit::Node* node = state->createNode(c10::Symbol::fromQualString("blit::to_copy"), 0);
  tracer::recordSourceLocation(node);
  tracer::addInputs(node, "src", src);
  tracer::addInputs(node, "device", device);
  tracer::addInputs(node, "dtype", dtype);
  tracer::addInputs(node, "non_blocking", non_blocking);
  tracer::addInputs(node, "memory_format", memory_format);
  tracer::addInputs(node, "pin_memory", pin_memory);
  state->insertNode(node);
  tracer::addOutput(node, result);
  return result;
}

TORCH_LIBRARY_IMPL(blit, Tracer, m) { m.impl("to_copy", trace_to_copy); }

}  // namespace
}  // namespace blit::ops
