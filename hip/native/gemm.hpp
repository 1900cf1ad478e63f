// Calls any of CK's plain GEMMs, as a user's program would.
#pragma once

#include "op_launch.hpp"

namespace cktune {

// `shape` holds M, N, K, the strides of A, B and C, and then KBatch for the ops that have it.
template <typename Op> Launch *prepare_gemm(const long *shape, void *const *tensors) {
  const Pointer a{tensors[0]}, b{tensors[1]}, c{tensors[3]};
  const auto prepare = [&](auto... rest) {
    return if_supported<Op>(Op::MakeArgument(a, b, c, shape[0], shape[1], shape[2], shape[3],
                                             shape[4], shape[5], rest..., {}, {}, {}));
  };
  if constexpr (requires { &Op::GetKPerBlock; })
    return prepare(shape[6]);
  else
    return prepare();
}

} // namespace cktune
