// Declarations in place of PyTorch's, enough to compile the device side of AITER's instances.
#pragma once
#include <hip/hip_runtime.h>
#include <optional>

namespace torch {
struct Tensor {
  long dim() const;
  long size(long) const;
  long stride(long) const;
  const long *sizes() const;
  void *data_ptr() const;
};
} // namespace torch

namespace at::hip {
hipStream_t getCurrentHIPStream();
struct OptionalHIPGuardMasqueradingAsCUDA {
  explicit OptionalHIPGuardMasqueradingAsCUDA(int);
};
} // namespace at::hip

int device_of(const torch::Tensor &);
long size_to_dim_(long, const long *);
#define TORCH_CHECK(condition, ...) (void)(condition)
