#include "csrc/cpu/runs.h"

#include "csrc/core/arithmetic.h"

namespace blit::cpu {
namespace {

// Constant strides let the compiler vectorise the contiguous case.
template <int DstWidth, int SrcWidth, class Body>
void for_each_element(Address dst, Address src, JointAxis run, const Body& body) {
  if (run.dst_stride == DstWidth && run.src_stride == SrcWidth) {
    for (int64_t i = 0; i < run.size; ++i) body(dst + i * DstWidth, src + i * SrcWidth);
  } else {
    for (int64_t i = 0; i < run.size; ++i) body(dst + i * run.dst_stride, src + i * run.src_stride);
  }
}

template <int Width>
void copy_run(const Plan& /*plan*/, Address dst, Address src, JointAxis run) {
  if (run.dst_stride == Width && run.src_stride == Width) {
    memcpy(pointer_at(dst), pointer_at(src), run.size * Width);
    return;
  }
  for_each_element<Width, Width>(dst, src, run, [](Address to, Address from) {
    store_unaligned(to, load_unaligned<Bits<Width>>(from));
  });
}

template <class To, class From>
void cast_run(const Plan& /*plan*/, Address dst, Address src, JointAxis run) {
  for_each_element<sizeof(To), sizeof(From)>(dst, src, run, [](Address to, Address from) {
    store_unaligned(to, cast<To>(load_unaligned<From>(from)));
  });
}

void signed_cast_run(const Plan& plan, Address dst, Address src, JointAxis run) {
  for (int64_t i = 0; i < run.size; ++i) {
    const Bits128 bits = read_element(src + i * run.src_stride, plan.src_element, plan.dst_element);
    memcpy(pointer_at(dst + i * run.dst_stride), &bits, plan.dst_element.width());
  }
}

template <int Width>
void swap_run(const Plan& plan, Address dst, Address src, JointAxis run) {
  const SignFlip flip = CastFlips(plan.dst_element, plan.src_element).before;
  for_each_element<Width, Width>(dst, src, run, [flip](Address a, Address b) {
    const auto of_a = load_unaligned<Bits<Width>>(a);
    store_unaligned(a, flip(load_unaligned<Bits<Width>>(b)));
    store_unaligned(b, flip(of_a));
  });
}

template <int Width>
void fill_run(const Plan& plan, Address dst, Address src, JointAxis run) {
  const auto bits = reinterpret<Bits<Width>>(plan.value.bits);
  for_each_element<Width, 0>(dst, src, run,
                             [bits](Address to, Address) { store_unaligned(to, bits); });
}

template <class T>
void add_run(const Plan& plan, Address dst, Address src, JointAxis run) {
  const SignFlip flip(plan.dst_element);
  const Bits128 addend = plan.value.bits;
  for_each_element<sizeof(T), sizeof(T)>(dst, src, run, [=](Address to, Address) {
    const T element = reinterpret<T>(flip(load_unaligned<Bits<sizeof(T)>>(to)));
    store_unaligned(to, flip(bits_of(add(element, addend))));
  });
}

template <class T>
void sequence_run(const Plan& plan, Address dst, Address src, JointAxis run) {
  const SignFlip flip(plan.dst_element);
  const uint64_t start = plan.value.bits.low;
  const uint64_t step = plan.step;
  for_each_element<sizeof(T), 1>(dst, src, run, [=](Address to, int64_t position) {
    store_unaligned(to, flip(bits_of(sequence_term<T>(start, step, position))));
  });
}

}  // namespace

RunFunction run_function(const Plan& plan) {
  if (plan.action == Action::Cast && CastFlips(plan.dst_element, plan.src_element).active()) {
    return signed_cast_run;
  }
  RunFunction function = nullptr;
  visit_dtype(plan.dst_element.dtype, [&]<class T>(std::type_identity<T>) {
    switch (plan.action) {
      case Action::Copy: function = copy_run<sizeof(T)>; break;
      case Action::Swap: function = swap_run<sizeof(T)>; break;
      case Action::Fill: function = fill_run<sizeof(T)>; break;
      case Action::Cast:
        visit_dtype(plan.src_element.dtype,
                    [&]<class From>(std::type_identity<From>) { function = cast_run<T, From>; });
        break;
      case Action::Add:
        if constexpr (kCanAdd<T>) function = add_run<T>;
        break;
      case Action::Sequence:
        if constexpr (kCanCount<T>) function = sequence_run<T>;
        break;
    }
  });
  return function;
}

}  // namespace blit::cpu
