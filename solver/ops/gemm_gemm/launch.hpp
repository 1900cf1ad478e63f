// E1[M, O] = relu(A0[M, K] x B0[K, N] + D0[M, N]) x B1[N, O] + D1[M, O], `batch` times. The layout
// has r (row-major) or c for each of A0, B0, B1 and E1; D0 and D1 are row-major. A stride is a
// leading dimension, in elements. The matrices of a batch follow each other with no gap.
struct GemmGemm {
  struct Pointers {
    const void *a0 = nullptr, *b0 = nullptr, *d0 = nullptr, *b1 = nullptr, *d1 = nullptr;
    void *e1 = nullptr;
    void *workspace = nullptr; // this op needs none
    std::size_t workspace_bytes = 0;
  };

  Type type;
  Layout layout;
  int M, N, K, O, batch = 1;
  int stride_a0 = K, stride_b0 = K, stride_d0 = N, stride_b1 = is_b1_row_major() ? O : N;
  int stride_d1 = O, stride_e1 = O;

  constexpr bool is_b1_row_major() const { return detail::name(layout) == "rcrr"; }
  bool operator==(const GemmGemm &) const = default;
};

namespace detail {

inline bool is_complete(const GemmGemm &, const GemmGemm::Pointers &t) {
  return t.a0 && t.b0 && t.d0 && t.b1 && t.d1 && t.e1;
}

inline long long gemm_m(const GemmGemm &g) { return g.M; }

inline double largest_tensor_bytes(const GemmGemm &g) {
  const int stride = std::max({g.stride_a0, g.stride_d0, g.stride_d1, g.stride_e1});
  return (1.0 * g.batch * g.M + 1024) * stride * bytes(g.type);
}

inline bool is_resized(GemmGemm tuned, const GemmGemm &g) {
  tuned.M = g.M;
  return tuned == g;
}

template <typename Op>
OwnedCall prepare_gemm_gemm(const GemmGemm &g, const GemmGemm::Pointers &t, int /* k_batch */) {
  const int b1_runs = g.is_b1_row_major() ? g.N : g.O;
  return std::make_unique<CallOf<Op>>(
      Op::MakeArgument(Pointer{t.a0}, Pointer{t.b0}, {t.d0}, Pointer{t.b1}, {t.d1}, Pointer{t.e1},
                       g.M, g.N, g.K, g.O, g.batch, g.stride_a0, g.stride_b0, {g.stride_d0},
                       g.stride_b1, {g.stride_d1}, g.stride_e1, g.M * g.stride_a0,
                       g.N * g.stride_b0, {g.M * g.stride_d0}, b1_runs * g.stride_b1,
                       {g.M * g.stride_d1}, g.M * g.stride_e1, {}, {}, {}, {}, {}),
      t.workspace);
}

} // namespace detail
