// Backward data of any size. Each slice computes its own part of the input's gradient.
namespace cktune {

template <int NDim, typename ALayout, typename BLayout, typename DsLayout, typename ELayout,
          typename A, typename B, typename Accumulator, typename Shuffled, typename Ds, typename E,
          typename AOperation, typename BOperation, typename EOperation, auto Specialization,
          bool PadsM, bool PadsN, int Prefetch, int BlockSize, int MPerBlock, int NPerBlock,
          int KPerBlock, int AK1, int BK1, int MPerXDL, int NPerXDL, int MXdlPerWave,
          int NXdlPerWave, typename ACluster, typename AArrangeOrder, typename AAccessOrder,
          int ADim, int ALoad, int AStore, int AExtra, typename BCluster, typename BArrangeOrder,
          typename BAccessOrder, int BDim, int BLoad, int BStore, int BExtra, int RoundM,
          int RoundN, typename ECluster, int EStore,
          ck::LoopScheduler Scheduler = ck::LoopScheduler::Default, typename ACompute = A,
          typename BCompute = ACompute>
struct SlicedConvBwdData_Xdl_CShuffle : large::OpWithWorkspace {
  static constexpr int NumDTensor = Ds::Size();
  static_assert(NumDTensor == 0 || std::is_same_v<Ds, ck::Tuple<E>>);
  using Convolution =
      ck::tensor_operation::device::DeviceGroupedConvBwdDataMultipleD_Xdl_CShuffle_v1<
          NDim, large::OutLayout<NDim>, large::WeiLayout<NDim>,
          std::conditional_t<NumDTensor == 0, ck::Tuple<>, ck::Tuple<large::InLayout<NDim>>>,
          large::InLayout<NDim>, A, B, Accumulator, Shuffled, Ds, E, AOperation, BOperation,
          EOperation, Specialization, PadsM, PadsN, Prefetch, BlockSize, MPerBlock, NPerBlock,
          KPerBlock, AK1, BK1, MPerXDL, NPerXDL, MXdlPerWave, NXdlPerWave, ACluster, AArrangeOrder,
          AAccessOrder, ADim, ALoad, AStore, AExtra, BCluster, BArrangeOrder, BAccessOrder, BDim,
          BLoad, BStore, BExtra, RoundM, RoundN, ECluster, EStore, Scheduler, ACompute, BCompute>;
  using Sliced = large::SlicedConv<NDim, ELayout, E, A, true>;
  using Slice = large::Slice<NDim>;
  using Lengths = large::Lengths<NDim>;
  using Spatial = std::array<large::Index, NDim>;
  static constexpr bool transposes = Sliced::has_channels_first;

  struct Argument : Sliced {
    using Sliced::Sliced;
    const void *a, *b, *d;
    void *e;
    bool has_bias;

    // With channels first, the workspace holds the three tensors with channels last.
    std::size_t b_offset() const { return this->output().template bytes<A>(); }
    std::size_t e_offset() const { return b_offset() + this->filters().template bytes<B>(); }
    std::size_t GetWorkspaceSizeBytes() const {
      return transposes ? e_offset() + this->input().template bytes<E>() : 0;
    }

    auto convolution(const Slice &x) const {
      const auto from = static_cast<const A *>(transposes ? this->workspace(0) : a);
      const auto to = static_cast<E *>(transposes ? this->workspace(e_offset()) : e);
      const auto start = Sliced::offset(this->in, x.image, x.in_row);
      std::array<const void *, NumDTensor> ds;
      std::array<typename Slice::Lengths, NumDTensor> ds_lengths, ds_strides;
      if constexpr (NumDTensor) {
        ds[0] = static_cast<const E *>(d) + (has_bias ? 0 : start);
        ds_lengths[0] = x.in;
        ds_strides[0] = has_bias ? typename Slice::Lengths{x.in[2], 0, 1} : x.in_strides;
      }
      const auto make = [&](auto... split) {
        return Convolution::MakeArgument(
            from + Sliced::offset(this->out, x.image, x.out_row),
            transposes ? this->workspace(b_offset()) : b, ds, to + start, x.out, x.out_strides,
            x.weight, x.weight_strides, ds_lengths, ds_strides, x.in, x.in_strides, x.strides,
            x.dilations, x.left_pads, x.right_pads, {}, {}, {}, split...);
      };
      if constexpr (requires { &Convolution::Argument::k_batch_; }) // an older CK has none
        return make(this->k_batch_);
      else
        return make();
    }
  };

  struct Invoker {
    float Run(const Argument &x, const StreamConfig &stream = {}) const {
      float time = 0;
      if constexpr (transposes) {
        time += x.output().template to_channels_last<A>(x.a, x.workspace(0), stream);
        time += x.filters().template to_channels_last<B>(x.b, x.workspace(x.b_offset()), stream);
      }
      x.each_slice([&](const Slice &slice) {
        time += Convolution::MakeInvoker().Run(x.convolution(slice), stream);
      });
      if constexpr (transposes) {
        const large::Tensor input = x.input();
        time += input.apply<large::PassThrough>(
            stream, input.view(static_cast<E *>(x.e), true),
            input.view(static_cast<const E *>(x.workspace(x.e_offset())), false));
      }
      return time;
    }
  };

  // As CK's op takes it, but with 64-bit lengths. D is a bias, or with channels last is packed like
  // E.
  static Argument MakeArgument(const void *a, const void *b,
                               const std::array<const void *, NumDTensor> &ds, void *e,
                               const Lengths &a_lengths, const Lengths &a_strides,
                               const Lengths &b_lengths, const Lengths &b_strides,
                               const std::array<Lengths, NumDTensor> &,
                               const std::array<Lengths, NumDTensor> &ds_strides,
                               const Lengths &e_lengths, const Lengths &e_strides,
                               const Spatial &strides, const Spatial &dilations,
                               const Spatial &left_pads, const Spatial &right_pads, AOperation = {},
                               BOperation = {}, EOperation = {}, int k_batch = 1) {
    Argument x(e_lengths, e_strides, b_lengths, b_strides, a_lengths, a_strides, strides, dilations,
               left_pads, right_pads, k_batch);
    x.a = a, x.b = b, x.e = e;
    if constexpr (NumDTensor) {
      x.d = ds[0];
      x.has_bias = ds_strides[0] == Lengths{e_lengths[2], 0, 1};
      x.is_packed &= x.has_bias || (!transposes && ds_strides[0] == e_strides);
    }
    return x;
  }

  static bool IsSupportedArgument(const Argument &x) {
    return x.is_supported(
        [&](const Slice &slice) { return Convolution::IsSupportedArgument(x.convolution(slice)); });
  }
  static Invoker MakeInvoker() { return {}; }
};

} // namespace cktune
