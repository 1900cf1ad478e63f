// A toolchain that compiles this can compile CK, and can link its device libraries.
#include "ck/utility/common_header.hpp"

__global__ void probe(float *x) { x[threadIdx.x] = ck::math::tanh(x[blockIdx.x]); }
