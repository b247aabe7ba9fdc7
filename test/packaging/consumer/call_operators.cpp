// Calls every function of the public header, on the device that is named on the command line.
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <torch_blit/ops.h>

#include <iostream>

namespace {

void expect(const char* call, const at::Tensor& tensor, at::ArrayRef<float> wanted) {
  TORCH_CHECK(tensor.to(at::kCPU, at::kFloat).flatten().equal(at::tensor(wanted)), call, " gave ",
              tensor);
}

void call_operators(at::Device device) {
  const at::Tensor x = at::zeros({2, 2}, device);
  const at::Tensor y = at::zeros({4}, device);
  const at::Tensor keys = at::tensor({1, 0});

  torch_blit::sequence_(y, 1, 2);
  expect("sequence_", y, {1, 3, 5, 7});
  torch_blit::copy_(x, y.slice(0, 2));
  expect("copy_", x, {5, 7, 5, 7});
  torch_blit::copy_flat_(x, y, std::nullopt, 3);
  expect("copy_flat_", x, {1, 3, 5, 7});
  torch_blit::copy_tile_(x, y, 2, 1);
  expect("copy_tile_", x, {1, 3, 3, 7});
  torch_blit::fill_(x, 2);
  torch_blit::add_(x, y[1]);
  expect("fill_ and add_.Tensor", x, {5, 5, 5, 5});
  torch_blit::fill_(x, y[3]);
  torch_blit::add_(x, 1);
  expect("fill_.Tensor and add_", x, {8, 8, 8, 8});
  torch_blit::sequence_(x.t(), y[0]);
  expect("sequence_.Tensor", x, {1, 3, 2, 4});
  torch_blit::swap_(x, y);
  expect("swap_", y, {1, 3, 2, 4});
  torch_blit::peer_copy_(x, y);
  expect("peer_copy_", x, {1, 3, 2, 4});
  torch_blit::set_sparse_(x, keys, at::tensor({8.5, 9.5}));
  expect("to_copy", torch_blit::to_copy(x, at::kCPU, at::kByte), {9, 8, 2, 4});
  torch_blit::foreach_fill_({x[0], y}, 6);
  torch_blit::foreach_copy_({y.slice(0, 2)}, {x[1]});
  expect("foreach_fill_ and foreach_copy_", y, {6, 6, 2, 4});
  torch_blit::foreach_swap_({x[0]}, {x[1]});
  expect("foreach_swap_", x, {2, 4, 6, 6});
  torch_blit::copy_blocks_({x}, {x}, keys, keys.flip(0), 1);
  expect("copy_blocks_", x, {4, 2, 6, 6});

  torch_blit::convert_(x, x, at::tensor({2.0F, 3.0F}), at::tensor({1.0F}), std::nullopt, {-1, 1});
  expect("convert_", x, {9, 7, 13, 19});
  torch_blit::foreach_convert_({y}, {x.flatten()}, at::tensor({0.5F}));
  expect("foreach_convert_", y, {4.5, 3.5, 6.5, 9.5});
  const at::Tensor codes = at::zeros({4}, y.options().dtype(at::kChar));
  torch_blit::quantize_(codes, x[0], y, std::nullopt, {2});
  expect("quantize_", codes, {127, 99, 87, 127});

  const at::Tensor leaf = at::zeros({2}, device).requires_grad_();
  torch_blit::copy_(x, leaf);
  x.sum().backward();
  expect("the gradient of copy_", leaf.grad(), {2, 2});

  const at::Tensor large = at::zeros({1024, 512}, device);
  torch_blit::sequence_(large);
  const at::Tensor on_host = at::zeros({1024, 512});
  const torch_blit::Work work = torch_blit::start_copy({on_host}, {large});
  work.wait();
  TORCH_CHECK(work.is_completed());
  expect("start_copy", on_host[1].slice(0, 0, 2), {512, 513});
  torch_blit::enable();
  TORCH_CHECK(torch_blit::is_enabled());
  expect("a served copy", large.t().contiguous()[1].slice(0, 0, 2), {1, 513});
  torch_blit::disable();
  TORCH_CHECK(!torch_blit::is_enabled());
}

}  // namespace

int main(int argc, char** argv) try {
  TORCH_CHECK(argc == 2, "usage: call_operators DEVICE");
  call_operators(at::Device(argv[1]));
  std::cout << "the operators are right\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
