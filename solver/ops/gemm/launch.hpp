// The scales are fp32. `rowwise` has M of them for A, and N for B. `block` has [M, K / 128] for A
// and [K / 128, N / 128] for B, rounded up, each in the layout of its operand.
enum class Scale { none, rowwise, block };

// E[M, N] = A[M, K] x B[K, N]. The layout has r (row-major) or c for each of A, B and E. A stride
// is a leading dimension, in elements. The matrices and scales of a batch follow each other with no
// gap, and share one bias.
struct Gemm {
  using Pointers = Tensors;

  Type type, out_type = type;
  Layout layout;
  Epilogue epilogue = Epilogue::none;
  int M, N, K, stride_a, stride_b, stride_c;
  int batch = 1;
  Scale scale = Scale::none;
  int preshuffle = 0; // 1: B is in pieces of 16 x 16, and A's block scales are column-major
  Type b_type = Type::usual, compute_a = Type::usual, compute_b = Type::usual;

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

inline bool is_complete(const Gemm &gemm, const Tensors &t) {
  return is_complete<Gemm>(gemm, t) && (gemm.scale == Scale::none || (t.a_scale && t.b_scale));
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

// The Ds are B's and A's row-wise scales, if there are such, and then the bias or the residual.
template <typename Op> OwnedCall prepare_multi_d(const Gemm &g, const Tensors &t, int k_batch) {
  constexpr int count = Op::NumDTensor;
  std::array<const void *, count> ds{};
  std::array<int, count> d_strides{}, d_batch_strides{};
  if constexpr (count >= 2) {
    ds = {t.b_scale, t.a_scale};
    d_batch_strides = {g.N, g.M};
  }
  if constexpr (count % 2 == 1) {
    ds.back() = t.d ? t.d : t.e;
    d_strides.back() = g.epilogue == Epilogue::residual_relu ? g.stride_c : 0;
    d_batch_strides.back() = g.M * d_strides.back();
  }
  const auto call = [&](const auto &argument) {
    return std::make_unique<CallOf<Op>>(argument, t.workspace);
  };
  if constexpr (requires(typename Op::Argument argument) { argument.Batch; }) {
    const int a_runs = name(g.layout)[0] == 'r' ? g.M : g.K;
    const int b_runs = name(g.layout)[1] == 'r' ? g.K : g.N;
    return call(Op::MakeArgument(t.a, t.b, ds, t.e, g.M, g.N, g.K, g.batch, g.stride_a, g.stride_b,
                                 d_strides, g.stride_c, a_runs * g.stride_a, b_runs * g.stride_b,
                                 d_batch_strides, g.M * g.stride_c, {}, {}, {}, k_batch));
  } else {
    const auto make = [&](auto... more) {
      return call(Op::MakeArgument(t.a, t.b, ds, t.e, g.M, g.N, g.K, g.stride_a, g.stride_b,
                                   d_strides, g.stride_c, more..., {}, {}, {}));
    };
    if constexpr (requires(typename Op::Argument argument) { argument.p_a_scale_grid; })
      return make(t.a_scale, t.b_scale);
    else if constexpr (requires(typename Op::Argument argument) { argument.KBatch; })
      return make(k_batch);
    else
      return make();
  }
}

} // namespace detail
