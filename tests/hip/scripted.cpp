// Right kernels for a row-major fp32 GEMM of 32 x 32 x 32, whose times fake_runtime.cpp decides.
#include "launch.hpp"

extern "C" void fake_launch(int kernel);

struct Scripted : cktune::Launch {
  static constexpr int Size = 32;
  int kernel;
  float *a, *b, *output;

  Scripted(int kernel, void *const *tensors)
      : kernel(kernel), a(static_cast<float *>(tensors[0])), b(static_cast<float *>(tensors[1])),
        output(static_cast<float *>(tensors[3])) {}

  void run() override {
    for (int i = 0; i < Size * Size; ++i) {
      double sum = 0;
      for (int k = 0; k < Size; ++k)
        sum += double(a[i / Size * Size + k]) * b[k * Size + i % Size];
      output[i] = sum;
    }
    fake_launch(kernel);
  }
};

#define KERNEL(n)                                                                                  \
  extern "C" cktune::Launch *kernel_##n(const long *, void *const *tensors) {                      \
    return new Scripted(n, tensors);                                                               \
  }

KERNEL(0)
KERNEL(1)
KERNEL(2)
KERNEL(3)
