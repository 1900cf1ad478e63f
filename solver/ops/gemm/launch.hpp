// E[M, N] = A[M, K] x B[K, N]. The layout has r (row-major) or c for each of A, B and E. A stride
// is a leading dimension, in elements.
struct Gemm {
  using Pointers = Tensors;

  Type type, out_type = type;
  Layout layout;
  Epilogue epilogue = Epilogue::none;
  int M, N, K, stride_a, stride_b, stride_c;

  bool operator==(const Gemm &) const = default;
};

namespace detail {

inline long long gemm_m(const Gemm &gemm) { return gemm.M; }

inline double largest_tensor_bytes(const Gemm &gemm) {
  return (gemm.M + 1024.0) *
         std::fmax(gemm.stride_a * bytes(gemm.type), gemm.stride_c * bytes(gemm.out_type));
}

inline bool is_resized(Gemm tuned, const Gemm &gemm) {
  tuned.M = gemm.M;
  return tuned == gemm;
}

template <typename Op> OwnedCall prepare_gemm(const Gemm &g, const Tensors &t, int k_batch) {
  const auto make = [&](auto... split) {
    return std::make_unique<CallOf<Op>>(Op::MakeArgument(Pointer{t.a}, Pointer{t.b}, Pointer{t.e},
                                                         g.M, g.N, g.K, g.stride_a, g.stride_b,
                                                         g.stride_c, split..., {}, {}, {}),
                                        t.workspace);
  };
  if constexpr (requires { &Op::GetKPerBlock; })
    return make(k_batch);
  else
    return make();
}

} // namespace detail
