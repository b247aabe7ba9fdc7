#include "ops/dispatch/history.h"

#include <torch/csrc/autograd/functions/tensor.h>

#include "ops/include/torch_blit/ops.h"

namespace blit::ops {
namespace {

namespace autograd = torch::autograd;

// std::shared_ptr in PyTorch 2.11, and c10::intrusive_ptr in later releases.
using NodePointer = decltype(autograd::Edge::function);

template <class Node>
auto make_node() {
  if constexpr (std::is_same_v<NodePointer, std::shared_ptr<autograd::Node>>) {
    // The deleter frees a long chain of nodes without recursion.
    return std::shared_ptr<Node>(new Node, [](auto* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<Node>();
  }
}

bool wants_gradient(const at::Tensor& tensor) {
  return tensor.defined() && c10::GradMode::is_enabled() && tensor.requires_grad();
}

autograd::Edge edge_to(const at::Tensor& tensor) {
  return wants_gradient(tensor) ? autograd::impl::gradient_edge(tensor) : autograd::Edge();
}

// Uses the node of Tensor.copy_, which autograd can differentiate again and compile.
void set_history(const Assignment& assignment, const autograd::Edge& source) {
  const auto& [dst, src] = assignment;
  if (!wants_gradient(dst) && !source.is_valid()) return;
  auto node = make_node<autograd::CopyBackwards>();
  node->set_next_edges({edge_to(dst), source});
  node->add_input_metadata(dst);
  if (src.defined()) node->src_options = src.options();
  // A new version is what makes the views of a tensor look up their history again.
  autograd::impl::bump_version(dst);
  autograd::impl::rebase_history(dst, {std::move(node), 0});
}

at::Tensor tangent_from(const Assignment& assignment) {
  const auto& [dst, src] = assignment;
  if (!has_tangent(src)) return {};
  return torch_blit::to_copy(src._fw_grad(0), dst.device(), dst.scalar_type())
      .expand_symint(dst.sym_sizes());
}

void set_tangent(const at::Tensor& dst, const at::Tensor& tangent) {
  if (!has_tangent(dst)) {
    if (tangent.defined()) dst._set_fw_grad(tangent, 0, /*is_inplace_op=*/true);
  } else if (tangent.defined()) {
    dst._fw_grad(0).copy_(tangent);
  } else {
    dst._fw_grad(0).zero_();
  }
}

}  // namespace

bool in_forward_mode() { return autograd::ForwardADLevel::try_get_by_idx(0) != nullptr; }

bool has_tangent(const at::Tensor& tensor) {
  return tensor.defined() && tensor._fw_grad(0).defined();
}

bool is_differentiable(const at::Tensor& tensor) {
  return tensor.is_floating_point() || tensor.is_complex();
}

bool is_tracked(const at::Tensor& tensor) { return wants_gradient(tensor) || has_tangent(tensor); }

void check_rewritable(Op op, const Argument& argument) {
  if (std::string_view(argument.name) == "staging") {
    BLIT_CHECK(op, !argument->requires_grad(),
               "staging requires grad, but the call overwrites it. Pass a buffer that does not");
    return;
  }
  if (!is_differentiable(argument.tensor)) return;
  const bool is_view = argument->is_view();
  BLIT_CHECK(
      op, !argument->requires_grad() || !(is_view ? argument->_base() : argument.tensor).is_leaf(),
      argument, is_view ? " is a view of" : " is",
      " a leaf that requires grad, so it cannot be written in grad mode. Call this under "
      "torch.no_grad()");
  BLIT_CHECK(
      op,
      !is_view || autograd::impl::get_view_autograd_meta(argument.tensor)->get_creation_meta() ==
                      autograd::CreationMeta::DEFAULT,
      argument,
      " is a view that cannot be written in grad mode: it was made outside grad mode, by a "
      "custom Function, or by a function with several results, such as split");
}

void record_assignments(c10::ArrayRef<Assignment> assignments) {
  struct Source {
    const Assignment* assignment;
    autograd::Edge edge;
    at::Tensor tangent;
  };
  std::vector<Source> sources;
  for (const Assignment& assignment : assignments) {
    if (!is_differentiable(assignment.dst)) continue;
    sources.push_back({&assignment, edge_to(assignment.src), tangent_from(assignment)});
  }
  for (const auto& [assignment, edge, tangent] : sources) {
    set_history(*assignment, edge);
    set_tangent(assignment->dst, tangent);
  }
}

}  // namespace blit::ops
