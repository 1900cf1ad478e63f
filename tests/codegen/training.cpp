// Both gradients of a convolution, and three kinds of GEMM, through a workload's header.
#include <cstdio>
#include <vector>

#include "training.hpp"

using cktune::Direction, cktune::Layout, cktune::Type;

// The cpu back end's device memory is the host's.
std::vector<ck::half_t> numbers(int count) {
  static unsigned state = 1;
  std::vector<ck::half_t> values(count);
  for (auto &value : values)
    value = static_cast<int>((state = state * 1664525 + 1013904223) >> 30) - 2;
  return values;
}

void check(const char *name, const auto &shape, const auto &a, const auto &b,
           const auto &expected) {
  auto got = numbers(expected.size());
  const bool ran = cktune::run(shape, {.a = a.data(), .b = b.data(), .e = got.data()});
  std::printf("%s: %s\n", name, !ran ? "no instance" : got == expected ? "right" : "WRONG");
}

// At another M than the header's layer has.
void check_fused() {
  constexpr int M = 19, N = 24, K = 8, O = 16;
  const cktune::GemmGemm shape{
      .type = Type::fp16, .layout = Layout::rccr, .M = M, .N = N, .K = K, .O = O, .batch = 2};
  const auto a0 = numbers(2 * M * K), b0 = numbers(2 * N * K), d0 = numbers(2 * M * N);
  const auto b1 = numbers(2 * O * N), d1 = numbers(2 * M * O);
  auto expected = d1, got = numbers(2 * M * O);
  for (int row = 0; row < 2 * M; ++row)
    for (int n = 0; n < N; ++n) {
      float first = d0[row * N + n];
      for (int k = 0; k < K; ++k)
        first += a0[row * K + k] * b0[(row / M * N + n) * K + k];
      for (int o = 0; o < O; ++o)
        expected[row * O + o] += std::fmax(first, 0) * b1[(row / M * O + o) * N + n];
    }
  const bool ran =
      cktune::run(shape, {a0.data(), b0.data(), d0.data(), b1.data(), d1.data(), got.data()});
  std::printf("fused: %s\n", ran && got == expected ? "right" : "WRONG");
}

// Every element of A is 1 and of B is 2, so that an output shows which scales it got.
void check_scaled() {
  constexpr int M = 3, N = 144, K = 256;
  const cktune::Gemm shape{.type = Type::fp8,
                           .out_type = Type::fp16,
                           .layout = Layout::rcr,
                           .M = M,
                           .N = N,
                           .K = K,
                           .stride_a = K,
                           .stride_b = K,
                           .stride_c = N,
                           .scale = cktune::Scale::block};
  const std::vector<unsigned char> a(M * K, 0x38), b(N * K, 0x40); // in OCP's e4m3
  const float a_scale[M][2] = {{1, 2}, {3, 4}, {5, 6}}, b_scale[2][2] = {{1, -1}, {2, 3}};
  auto got = numbers(M * N), expected = got;
  for (int i = 0; i < M * N; ++i) {
    const float *row = a_scale[i / N], *column = b_scale[i % N / 128];
    expected[i] = 2 * 128 * (row[0] * column[0] + row[1] * column[1]);
  }
  const bool ran = cktune::run(
      shape,
      {.a = a.data(), .b = b.data(), .e = got.data(), .a_scale = a_scale, .b_scale = b_scale});
  std::printf("scaled: %s\n", ran && got == expected ? "right" : "WRONG");
  try {
    (void)cktune::run(shape, {.a = a.data(), .b = b.data(), .e = got.data()});
  } catch (const std::invalid_argument &) {
    std::printf("no scales: refused\n");
  }
}

int main() {
  constexpr int K = 16, C = 8, W = 9, Outputs = 4;
  cktune::Conv<2> conv{.type = Type::fp16,
                       .layout = Layout::NHWGC_GKYXC_NHWGK,
                       .K = K,
                       .C = C,
                       .filter = {1, 3},
                       .input = {1, W},
                       .strides = {1, 2}};
  const auto image = numbers(W * C), weight = numbers(K * 3 * C), gradient = numbers(Outputs * K);
  std::vector<ck::half_t> to_image(image.size()), to_weight(weight.size());
  for (int i = 0; i < Outputs * K; ++i)
    for (int j = 0; j < 3 * C; ++j) {
      const int pixel = i / K * 2 * C + j, tap = i % K * 3 * C + j;
      to_image[pixel] += gradient[i] * weight[tap];
      to_weight[tap] += gradient[i] * image[pixel];
    }
  check("forward", conv, image, weight, gradient);
  conv.direction = Direction::bwd_data;
  check("data", conv, gradient, weight, to_image);
  conv.direction = Direction::bwd_weight;
  check("weight", conv, gradient, image, to_weight);

  const cktune::Gemm gemm{.type = Type::fp16,
                          .layout = Layout::rcr,
                          .M = 5,
                          .N = 32,
                          .K = 64,
                          .stride_a = 64,
                          .stride_b = 64,
                          .stride_c = 32};
  const auto a = numbers(5 * 64), b = numbers(32 * 64);
  std::vector<ck::half_t> product(5 * 32);
  for (int i = 0; i < 5 * 32 * 64; ++i)
    product[i / 64] += a[i / 64 / 32 * 64 + i % 64] * b[i % (32 * 64)];
  check("tile", gemm, a, b, product);
  check_fused();
  check_scaled();
}
