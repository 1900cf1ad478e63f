// Calls any of CK's grouped convolutions, as a user's program would.
#pragma once

#include <array>

#include "op_launch.hpp"

namespace cktune {

// `shape` holds lengths and strides of A, B, D and E, then the filter's strides and dilations,
// then the left and right pads, and KBatch.
template <typename Index, int NDim> struct ConvShape {
  struct Tensor {
    std::array<Index, NDim + 3> lengths, strides;
  } a, b, d, e;
  std::array<Index, NDim> strides, dilations, left_pads, right_pads;
  int split;

  explicit ConvShape(const long *shape) {
    const auto take = [&](auto &...arrays) {
      (..., [&] {
        for (Index &value : arrays)
          value = *shape++;
      }());
    };
    for (Tensor *tensor : {&a, &b, &d, &e})
      take(tensor->lengths, tensor->strides);
    take(strides, dilations, left_pads, right_pads);
    split = *shape;
  }
};

template <typename Op, typename Shape>
Launch *prepare_with_ds(const Shape &s, void *const *tensors, auto... split) {
  std::array<const void *, Op::NumDTensor> ds;
  std::array<decltype(s.d.lengths), Op::NumDTensor> ds_lengths, ds_strides;
  ds.fill(tensors[2]);
  ds_lengths.fill(s.d.lengths);
  ds_strides.fill(s.d.strides);
  auto argument =
      Op::MakeArgument(tensors[0], tensors[1], ds, tensors[3], s.a.lengths, s.a.strides,
                       s.b.lengths, s.b.strides, ds_lengths, ds_strides, s.e.lengths, s.e.strides,
                       s.strides, s.dilations, s.left_pads, s.right_pads, {}, {}, {}, split...);
  argument.p_workspace_ = tensors[4];
  return if_supported<Op>(argument);
}

template <typename Op, int NDim> Launch *prepare_conv_fwd(const long *shape, void *const *tensors) {
  return prepare_with_ds<Op>(ConvShape<long, NDim>(shape), tensors);
}

template <typename Op, int NDim>
Launch *prepare_conv_bwd_data(const long *shape, void *const *tensors) {
  const ConvShape<int, NDim> s(shape);
  return prepare_with_ds<Op>(s, tensors, s.split);
}

// These ops take the input, the weight and the output, which are B, E and A.
template <typename Op, int NDim>
Launch *prepare_conv_bwd_weight(const long *shape, void *const *tensors) {
  const ConvShape<int, NDim> s(shape);
  auto argument =
      Op::MakeArgument(Pointer{tensors[1]}, Pointer{tensors[3]}, Pointer{tensors[0]}, s.b.lengths,
                       s.b.strides, s.e.lengths, s.e.strides, s.a.lengths, s.a.strides, s.strides,
                       s.dilations, s.left_pads, s.right_pads, {}, {}, {}, s.split);
  argument.p_workspace_ = tensors[4];
  return if_supported<Op>(argument);
}

} // namespace cktune
