// What builds have in common, to be precompiled.
//
// The warp GEMMs must stay out. They specialise member templates inside a class template, and clang
// picks the wrong one of those when it has read them from a precompiled header.
#include "fast_descriptors.hpp"

#include <functional>
#include <iostream>
#include <numeric>
#include <sstream>

#include "ck/tensor_description/tensor_descriptor_helper.hpp"
#include "ck/tensor_description/tensor_space_filling_curve.hpp"
#include "ck/tensor_operation/gpu/device/device_base.hpp"
#include "ck/tensor_operation/operator_transform/transform_conv_fwd_to_gemm.hpp"
#include "ck/tensor_operation/operator_transform/transform_conv_ngchw_to_nhwgc.hpp"
