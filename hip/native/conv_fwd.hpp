// Calls any of CK's grouped forward convolutions, as a user's program would.
#pragma once

#include <array>

#include "op_launch.hpp"

namespace cktune {

template <int Size> std::array<long, Size> take(const long *&cursor) {
  std::array<long, Size> values;
  for (long &value : values)
    value = *cursor++;
  return values;
}

// `shape` holds lengths and strides of A, B, D and E, then the filter's strides and dilations,
// then the left and right pads.
template <typename Op, int NDim> Launch *prepare_conv_fwd(const long *shape, void *const *tensors) {
  constexpr int Rank = NDim + 3;
  const auto a_lengths = take<Rank>(shape), a_strides = take<Rank>(shape);
  const auto b_lengths = take<Rank>(shape), b_strides = take<Rank>(shape);
  std::array<const void *, Op::NumDTensor> ds;
  std::array<std::array<long, Rank>, Op::NumDTensor> ds_lengths, ds_strides;
  ds.fill(tensors[2]);
  ds_lengths.fill(take<Rank>(shape));
  ds_strides.fill(take<Rank>(shape));
  const auto e_lengths = take<Rank>(shape), e_strides = take<Rank>(shape);
  const auto strides = take<NDim>(shape), dilations = take<NDim>(shape);
  const auto left_pads = take<NDim>(shape), right_pads = take<NDim>(shape);

  auto argument =
      Op::MakeArgument(tensors[0], tensors[1], ds, tensors[3], a_lengths, a_strides, b_lengths,
                       b_strides, ds_lengths, ds_strides, e_lengths, e_strides, strides, dilations,
                       left_pads, right_pads, {}, {}, {});
  argument.p_workspace_ = tensors[4];
  return if_supported<Op>(argument);
}

} // namespace cktune
