#ifndef CKTUNE_MULTIPLY_MULTIPLY_ADD
#define CKTUNE_MULTIPLY_MULTIPLY_ADD

#include "ck/utility/type_convert.hpp"

namespace cktune {

// The epilogue for row-wise scales and a bias, which CK lacks.
struct MultiplyMultiplyAdd {
  template <typename Output, typename Sum>
  __host__ __device__ void operator()(Output &output, const Sum &sum, const float &b_scale,
                                      const float &a_scale, const Output &bias) const {
    using ck::type_convert;
    output = type_convert<Output>(type_convert<float>(sum) * b_scale * a_scale +
                                  type_convert<float>(bias));
  }
};

} // namespace cktune

#endif
