// Runs the layers of layers.txt through the header that cktune wrote for them, and checks each
// against plain loops. With ROCm, and CK's include folders on the path:
//
//   cktune tune --workload layers.txt --pick 2 --header network.hpp
//   hipcc -std=c++20 -O3 main.cpp -o network && ./network
#include <hip/hip_runtime.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "network.hpp"

using cktune::Epilogue, cktune::Layout, cktune::Type;

void check(hipError_t status) {
  if (status != hipSuccess)
    throw std::runtime_error(hipGetErrorString(status));
}

struct Memory {
  void *device = nullptr;
  explicit Memory(std::size_t bytes) { check(hipMalloc(&device, std::max<std::size_t>(bytes, 1))); }
  Memory(const Memory &) = delete;
  ~Memory() { (void)hipFree(device); }
};

// Small integers, so that every sum is exact in fp16.
struct Tensor : Memory {
  std::vector<ck::half_t> host;

  explicit Tensor(std::size_t size) : Memory(2 * size), host(size) {
    static unsigned state = 1;
    for (ck::half_t &value : host)
      value = static_cast<int>((state = state * 1664525 + 1013904223) >> 30) - 2;
    check(hipMemcpy(device, host.data(), 2 * size, hipMemcpyHostToDevice));
  }
};

template <typename Shape>
bool gives(const char *name, const Shape &shape, cktune::Tensors tensors,
           const std::vector<ck::half_t> &expected) {
  tensors.workspace_bytes = cktune::workspace_bytes(shape);
  const Memory workspace(tensors.workspace_bytes);
  tensors.workspace = workspace.device;
  if (!cktune::run(shape, tensors)) {
    std::printf("%s: no instance\n", name);
    return false;
  }
  std::vector<ck::half_t> output(expected.size());
  check(hipMemcpy(output.data(), tensors.e, 2 * output.size(), hipMemcpyDeviceToHost));
  std::printf("%s: instance %d is %s\n", name, cktune::pick(shape),
              output == expected ? "right" : "WRONG");
  return output == expected;
}

bool convolve(const char *name, const cktune::Conv<2> &c) {
  const auto [H, W] = c.input;
  const auto [rows, columns] = c.output();
  const Tensor image(H * W * c.C), weight(c.K * 9 * c.C), bias(c.K), out(rows * columns * c.K);
  const bool has_bias = c.epilogue == Epilogue::bias_relu;
  std::vector<ck::half_t> expected(out.host.size());
  for (int i = 0; i < rows * columns * c.K; ++i) {
    const int k = i % c.K, column = i / c.K % columns, row = i / c.K / columns;
    float sum = has_bias ? bias.host[k] : out.host[i];
    for (int tap = 0; tap < 9; ++tap) {
      const int h = row * c.strides[0] + tap / 3 - 1, w = column * c.strides[1] + tap % 3 - 1;
      for (int j = 0; j < c.C && h >= 0 && h < H && w >= 0 && w < W; ++j)
        sum += image.host[(h * W + w) * c.C + j] * weight.host[(k * 9 + tap) * c.C + j];
    }
    expected[i] = std::max(sum, 0.0f);
  }
  // With no `d`, the residual is what the output holds.
  const void *d = has_bias ? bias.device : nullptr;
  return gives(name, c, {.a = image.device, .b = weight.device, .d = d, .e = out.device}, expected);
}

bool multiply(const char *name, const cktune::Gemm &g) {
  const Tensor a(g.M * g.K), b(g.N * g.K), out(g.M * g.N);
  std::vector<ck::half_t> expected(out.host.size());
  for (int i = 0; i < g.M * g.N; ++i)
    for (int k = 0; k < g.K; ++k)
      expected[i] += a.host[i / g.N * g.K + k] * b.host[i % g.N * g.K + k];
  return gives(name, g, {.a = a.device, .b = b.device, .e = out.device}, expected);
}

int main() {
  const cktune::Conv<2> encode{.type = Type::fp16,
                               .layout = Layout::NHWGC_GKYXC_NHWGK,
                               .epilogue = Epilogue::bias_relu,
                               .K = 16,
                               .C = 8,
                               .filter = {3, 3},
                               .input = {20, 28},
                               .left_pads = {1, 1}};
  auto merge = encode;
  merge.epilogue = Epilogue::residual_relu;
  merge.K = 8;
  merge.C = 16;
  merge.strides = {2, 2};
  const cktune::Gemm head{.type = Type::fp16,
                          .layout = Layout::rcr,
                          .M = 40,
                          .N = 24,
                          .K = 64,
                          .stride_a = 64,
                          .stride_b = 64,
                          .stride_c = 24};
  bool right = convolve("encode", encode);
  right &= convolve("merge", merge);
  right &= multiply("head", head);

  // A tuned layer also serves images of other sizes, but never other channels.
  auto other = encode;
  other.input = {13, 37};
  right &= convolve("encode at 13x37", other);
  other.C = 9;
  std::printf("encode with 9 channels: instance %d\n", cktune::pick(other));
  return right ? 0 : 1;
}
