// A forward convolution with channels first, of any size. CK's op for large channels-last tensors
// convolves transposed copies, and the epilogue is applied as the output is transposed back.
namespace cktune {

template <int NDim, typename ALayout, typename BLayout, typename DsLayout, typename ELayout,
          typename A, typename B, typename Accumulator, typename Shuffled, typename Ds, typename E,
          typename AOperation, typename BOperation, typename EOperation, auto Specialization,
          auto Padding, int Prefetch, int BlockSize, int MPerBlock, int NPerBlock, int KPerBlock,
          int AK1, int BK1, int MPerXDL, int NPerXDL, int MXdlPerWave, int NXdlPerWave,
          typename ACluster, typename AArrangeOrder, typename AAccessOrder, int ADim, int ALoad,
          int AStore, int AExtra, typename BCluster, typename BArrangeOrder, typename BAccessOrder,
          int BDim, int BLoad, int BStore, int BExtra, int RoundM, int RoundN, typename ECluster,
          int EStore, typename ACompute = A, typename BCompute = ACompute,
          ck::LoopScheduler Scheduler = ck::LoopScheduler::Default>
struct TransposedConvFwd_Large_Tensor : large::OpWithWorkspace {
  using Convolution =
      ck::tensor_operation::device::DeviceGroupedConvFwdMultipleD_Xdl_CShuffle_Large_Tensor<
          NDim, large::InLayout<NDim>, large::WeiLayout<NDim>, ck::Tuple<>, large::OutLayout<NDim>,
          A, B, Accumulator, Shuffled, ck::Tuple<>, E, AOperation, BOperation, large::PassThrough,
          Specialization, Padding, Prefetch, BlockSize, MPerBlock, NPerBlock, KPerBlock, AK1, BK1,
          MPerXDL, NPerXDL, MXdlPerWave, NXdlPerWave, ACluster, AArrangeOrder, AAccessOrder, ADim,
          ALoad, AStore, AExtra, BCluster, BArrangeOrder, BAccessOrder, BDim, BLoad, BStore, BExtra,
          RoundM, RoundN, ECluster, EStore, ACompute, BCompute, Scheduler>;
  static constexpr int NumDTensor = Ds::Size();
  static_assert(NumDTensor == 0 || std::is_same_v<Ds, ck::Tuple<E>>);
  using Lengths = large::Lengths<NDim>;
  using Spatial = std::array<large::Index, NDim>;

  struct Argument : ck::tensor_operation::device::BaseArgument {
    const void *a, *b;
    large::View<const E> d;
    void *e;
    Lengths a_lengths, b_lengths, e_lengths;
    Spatial strides, dilations, left_pads, right_pads;
    bool is_packed;

    large::Tensor input() const { return {a_lengths, false}; }
    large::Tensor weight() const { return {b_lengths, true}; }
    large::Tensor output() const { return {e_lengths, false}; }

    // The workspace holds the three tensors with channels last.
    std::size_t b_offset() const { return input().template bytes<A>(); }
    std::size_t e_offset() const { return b_offset() + weight().template bytes<B>(); }
    std::size_t GetWorkspaceSizeBytes() const { return e_offset() + output().template bytes<E>(); }
    void *workspace(std::size_t offset) const { return static_cast<char *>(p_workspace_) + offset; }

    auto convolution() const {
      using large::packed;
      return Convolution::MakeArgument(
          workspace(0), workspace(b_offset()), {}, workspace(e_offset()), a_lengths,
          packed(a_lengths, false, false), b_lengths, packed(b_lengths, true, false), {}, {},
          e_lengths, packed(e_lengths, false, false), strides, dilations, left_pads, right_pads, {},
          {}, {});
    }
  };

  struct Invoker {
    float Run(const Argument &x, const StreamConfig &stream = {}) const {
      float time = x.input().template to_channels_last<A>(x.a, x.workspace(0), stream);
      time += x.weight().template to_channels_last<B>(x.b, x.workspace(x.b_offset()), stream);
      time += Convolution::MakeInvoker().Run(x.convolution(), stream);
      const large::Tensor output = x.output();
      const auto to = output.view(static_cast<E *>(x.e), true);
      const auto sums = output.view(static_cast<const E *>(x.workspace(x.e_offset())), false);
      if constexpr (NumDTensor)
        return time + output.apply<EOperation>(stream, to, sums, x.d);
      else
        return time + output.apply<EOperation>(stream, to, sums);
    }
  };

  // As CK's forward convolutions take it, with 64-bit lengths. D is a bias, or is packed like E.
  static Argument MakeArgument(const void *a, const void *b,
                               const std::array<const void *, NumDTensor> &ds, void *e,
                               const Lengths &a_lengths, const Lengths &a_strides,
                               const Lengths &b_lengths, const Lengths &b_strides,
                               const std::array<Lengths, NumDTensor> &,
                               const std::array<Lengths, NumDTensor> &ds_strides,
                               const Lengths &e_lengths, const Lengths &e_strides,
                               const Spatial &strides, const Spatial &dilations,
                               const Spatial &left_pads, const Spatial &right_pads, AOperation = {},
                               BOperation = {}, EOperation = {}) {
    Argument x;
    x.a = a, x.b = b, x.e = e;
    x.a_lengths = a_lengths, x.b_lengths = b_lengths, x.e_lengths = e_lengths;
    x.strides = strides, x.dilations = dilations;
    x.left_pads = left_pads, x.right_pads = right_pads;
    x.is_packed = a_strides == large::packed(a_lengths, false, true) &&
                  b_strides == large::packed(b_lengths, true, true) &&
                  e_strides == large::packed(e_lengths, false, true);
    if constexpr (NumDTensor) {
      const Lengths &own = ds_strides[0];
      x.d = {static_cast<const E *>(ds[0]), own[1], own[2], own.back()};
      x.is_packed &= own == e_strides || own == Lengths{e_lengths[2], 0, 1};
    }
    return x;
  }

  static bool IsSupportedArgument(const Argument &x) {
    return x.p_workspace_ && x.is_packed && Convolution::IsSupportedArgument(x.convolution());
  }
  static Invoker MakeInvoker() { return {}; }
};

} // namespace cktune
