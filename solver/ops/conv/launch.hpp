enum class Direction { fwd, bwd_data, bwd_weight };

// A convolution of packed tensors. As in CK, K and C count the channels of one group, lengths are
// in [D,]H,W order, and every direction is described by the forward pass.
template <int NDim> struct Conv {
  using Pointers = Tensors;
  using Lengths = std::array<int, NDim>;
  static constexpr Lengths all(int value) {
    Lengths lengths{};
    lengths.fill(value);
    return lengths;
  }

  Type type;
  Layout layout;
  Epilogue epilogue = Epilogue::none;
  int G = 1, N = 1, K, C;
  Lengths filter, input;
  Lengths strides = all(1), dilations = all(1), left_pads = all(0), right_pads = left_pads;
  Direction direction = Direction::fwd;
  Type weight_type = Type::usual, out_type = Type::usual;
  Type compute_a = Type::usual, compute_b = Type::usual;

  bool operator==(const Conv &) const = default;

  constexpr Lengths output() const {
    Lengths lengths{};
    for (int i = 0; i < NDim; ++i) {
      const int room = input[i] + left_pads[i] + right_pads[i] - dilations[i] * (filter[i] - 1);
      lengths[i] = room > 0 && input[i] > 0 && strides[i] > 0 ? (room - 1) / strides[i] + 1 : 0;
    }
    return lengths;
  }
};

namespace detail {

// CK's name for the order in memory of the input (0), the weight (1) or the output (2).
template <int NDim> std::string_view order(const Conv<NDim> &conv, int tensor) {
  return name(conv.layout).substr(tensor * (NDim + 4), NDim + 3);
}

template <int NDim> long long pixels(int batch, const std::array<int, NDim> &lengths) {
  long long count = batch;
  for (int length : lengths)
    count *= length;
  return count;
}

template <int NDim> long long gemm_m(const Conv<NDim> &conv) {
  return pixels<NDim>(conv.N, conv.output());
}

template <int NDim> double largest_tensor_bytes(const Conv<NDim> &conv) {
  const double input = 1.0 * pixels<NDim>(conv.N, conv.input) * conv.C;
  const double output = (gemm_m(conv) + 1024.0) * conv.K;
  return std::fmax(input * bytes(conv.type), output * bytes(conv.out_type, conv.type)) * conv.G;
}

// Another batch; with channels last, where no vector runs along the image, also another image.
template <int NDim> bool is_resized(Conv<NDim> tuned, const Conv<NDim> &conv) {
  tuned.N = conv.N;
  if (order(tuned, 0).ends_with('C'))
    tuned.input = conv.input;
  return tuned == conv;
}

// Lengths and strides in CK's order: group, batch (for the weight, K), channel, then space.
template <typename Index, int NDim> struct Packed {
  std::array<Index, NDim + 3> lengths, strides;

  Packed(std::array<int, 3> outer, std::array<int, NDim> space, std::string_view letters,
         std::string_view stored) {
    for (int i = 0; i < NDim + 3; ++i)
      lengths[i] = i < 3 ? outer[i] : space[i - 3];
    long long stride = 1;
    for (auto letter = stored.rbegin(); letter != stored.rend(); ++letter) {
      const int place = letters.find(*letter);
      const int i = place < 3 ? place : place - 3 + NDim;
      strides[i] = stride;
      stride *= lengths[i];
    }
  }
};

// The backward-weight ops keep references into `c`, and into their own argument.
template <typename Op, Direction Pass, int NDim>
OwnedCall prepare_conv(const Conv<NDim> &c, const Tensors &t, [[maybe_unused]] int k_batch) {
  constexpr bool is_long = Pass == Direction::fwd || requires { typename Op::Sliced; };
  using Index = std::conditional_t<is_long, ck::long_index_t, ck::index_t>;
  const Packed<Index, NDim> in({c.G, c.N, c.C}, c.input, "GNCDHW", order(c, 0));
  const Packed<Index, NDim> b({c.G, c.K, c.C}, c.filter, "GKCZYX", order(c, 1));
  const Packed<Index, NDim> out({c.G, c.N, c.K}, c.output(), "GNKDHW", order(c, 2));
  const auto call = [&](const auto &argument) {
    return std::make_unique<CallOf<Op>>(argument, t.workspace);
  };
  if constexpr (Pass == Direction::bwd_weight) {
    return call([&] {
      return Op::MakeArgument(Pointer{t.b}, Pointer{t.e}, Pointer{t.a}, in.lengths, in.strides,
                              b.lengths, b.strides, out.lengths, out.strides, c.strides,
                              c.dilations, c.left_pads, c.right_pads, {}, {}, {}, k_batch);
    });
  } else {
    const auto &a = Pass == Direction::fwd ? in : out, &e = Pass == Direction::fwd ? out : in;
    std::array<const void *, Op::NumDTensor> ds;
    std::array<decltype(in.lengths), Op::NumDTensor> ds_lengths, ds_strides;
    ds.fill(t.d ? t.d : t.e);
    ds_lengths.fill(e.lengths);
    // A bias is a tensor of the result's lengths that moves with the group and the channel alone.
    const decltype(in.strides) bias_strides{e.lengths[2], 0, 1};
    ds_strides.fill(c.epilogue == Epilogue::residual_relu ? e.strides : bias_strides);
    const auto wide = [](const std::array<int, NDim> &narrow) {
      std::array<Index, NDim> lengths;
      std::copy(narrow.begin(), narrow.end(), lengths.begin());
      return lengths;
    };
    const auto make = [&](auto... split) {
      return Op::MakeArgument(t.a, t.b, ds, t.e, a.lengths, a.strides, b.lengths, b.strides,
                              ds_lengths, ds_strides, e.lengths, e.strides, wide(c.strides),
                              wide(c.dilations), wide(c.left_pads), wide(c.right_pads), {}, {}, {},
                              split...);
    };
    // An older CK cannot split the K of backward data.
    if constexpr (Pass == Direction::bwd_data && requires { &Op::Argument::k_batch_; })
      return call(make(k_batch));
    else
      return call(make());
  }
}

} // namespace detail
