// Backward weight of any size. The slices' gradients are added up in fp32, and rounded once.
namespace cktune {

namespace large {
struct Plus { // CK's Add takes no int32
  template <typename T> __device__ void operator()(T &sum, const T &x, const T &y) const {
    sum = x + y;
  }
};
} // namespace large

template <int NDim, typename InLayout, typename WeiLayout, typename OutLayout, typename In,
          typename Wei, typename Out, typename Sum, typename InOperation, typename WeiOperation,
          typename OutOperation, auto Specialization, int BlockSize, int MPerBlock, int NPerBlock,
          int KPerBlock, int K1, int MPerXDL, int NPerXDL, int MXdlPerWave, int NXdlPerWave,
          typename ACluster, typename AArrangeOrder, typename AAccessOrder, int ADim, int ALoad,
          int AStore, bool AExtra, typename BCluster, typename BArrangeOrder, typename BAccessOrder,
          int BDim, int BLoad, int BStore, bool BExtra, int RoundM, int RoundN, typename CCluster,
          int CStore, auto Scheduler = ck::BlockGemmPipelineScheduler::Intrawave,
          auto Version = ck::BlockGemmPipelineVersion::v1, int NumGroupsToMerge = 1,
          typename ACompute = In, typename BCompute = ACompute>
struct SlicedConvBwdWeight_Xdl_CShuffle : large::OpWithWorkspace {
  using Convolution = ck::tensor_operation::device::DeviceGroupedConvBwdWeightTwoStage_Xdl_CShuffle<
      NDim, large::InLayout<NDim>, large::WeiLayout<NDim>, large::OutLayout<NDim>, In, Sum, Out,
      Sum, InOperation, large::PassThrough, OutOperation, Specialization, BlockSize, MPerBlock,
      NPerBlock, KPerBlock, K1, MPerXDL, NPerXDL, MXdlPerWave, NXdlPerWave, ACluster, AArrangeOrder,
      AAccessOrder, ADim, ALoad, AStore, AExtra, BCluster, BArrangeOrder, BAccessOrder, BDim, BLoad,
      BStore, BExtra, RoundM, RoundN, CCluster, CStore, Scheduler, Version, NumGroupsToMerge,
      ACompute, BCompute>;
  using Sliced = large::SlicedConv<NDim, InLayout, In, Out, false>;
  using Slice = large::Slice<NDim>;
  using Lengths = large::Lengths<NDim>;
  using Spatial = typename Slice::Spatial;
  static constexpr bool transposes = Sliced::has_channels_first;

  struct Argument : Sliced {
    using Sliced::Sliced;
    const In *image;
    Wei *result;
    const Out *gradient;

    // The workspace holds the total, one slice's sums, any transposed tensors, and CK's workspace.
    Sum *sums(int i) const { return static_cast<Sum *>(this->workspace(i * sums_bytes())); }
    std::size_t sums_bytes() const { return this->filters().template bytes<Sum>(); }
    std::size_t in_offset() const { return 2 * sums_bytes(); }
    std::size_t out_offset() const {
      return in_offset() + transposes * this->input().template bytes<In>();
    }
    std::size_t ck_offset() const {
      return out_offset() + transposes * this->output().template bytes<Out>();
    }
    std::size_t GetWorkspaceSizeBytes() const {
      std::size_t most = 0;
      this->each_slice([&](const Slice &x) {
        with(x, nullptr,
             [&](const auto &own) { most = std::max(most, own.GetWorkspaceSizeBytes()); });
      });
      return ck_offset() + most;
    }

    // CK's argument refers to its own members, and so is used where it is made.
    template <typename Use> auto with(const Slice &x, Sum *to, Use use) const {
      const auto a =
          transposes ? static_cast<const Out *>(this->workspace(out_offset())) : gradient;
      const auto b = transposes ? static_cast<const In *>(this->workspace(in_offset())) : image;
      auto own = Convolution::MakeArgument(b + Sliced::offset(this->in, x.image, x.in_row), to,
                                           a + Sliced::offset(this->out, x.image, x.out_row), x.in,
                                           x.in_strides, x.weight, x.weight_strides, x.out,
                                           x.out_strides, x.strides, x.dilations, x.left_pads,
                                           x.right_pads, {}, {}, {}, this->k_batch_);
      own.p_workspace_ = this->workspace(ck_offset());
      return use(own);
    }
  };

  struct Invoker {
    float Run(const Argument &x, const StreamConfig &stream = {}) const {
      float time = 0;
      if constexpr (transposes) {
        time +=
            x.input().template to_channels_last<In>(x.image, x.workspace(x.in_offset()), stream);
        time += x.output().template to_channels_last<Out>(x.gradient, x.workspace(x.out_offset()),
                                                          stream);
      }
      const large::Tensor filters = x.filters();
      const auto sums = [&](int i) { return filters.view<const Sum>(x.sums(i), false); };
      int done = 0;
      x.each_slice([&](const Slice &slice) {
        time += x.with(slice, x.sums(done > 0), [&](const auto &own) {
          return Convolution::MakeInvoker().Run(own, stream);
        });
        if (done++)
          time +=
              filters.apply<large::Plus>(stream, filters.view(x.sums(0), false), sums(0), sums(1));
      });
      return time +
             filters.apply<WeiOperation>(stream, filters.view(x.result, transposes), sums(0));
    }
  };

  // As CK's op takes it, but with 64-bit lengths.
  static Argument MakeArgument(const In *image, Wei *result, const Out *gradient, const Lengths &in,
                               const Lengths &in_strides, const Lengths &weight,
                               const Lengths &weight_strides, const Lengths &out,
                               const Lengths &out_strides, const Spatial &strides,
                               const Spatial &dilations, const Spatial &left_pads,
                               const Spatial &right_pads, InOperation = {}, WeiOperation = {},
                               OutOperation = {}, int k_batch = 1) {
    Argument x(in, in_strides, weight, weight_strides, out, out_strides, strides, dilations,
               left_pads, right_pads, k_batch);
    x.image = image, x.result = result, x.gradient = gradient;
    return x;
  }

  static bool IsSupportedArgument(const Argument &x) {
    const auto supports = [](const auto &own) { return Convolution::IsSupportedArgument(own); };
    return x.p_workspace_ &&
           x.is_supported([&](const Slice &slice) { return x.with(slice, x.sums(0), supports); });
  }
  static Invoker MakeInvoker() { return {}; }
};

} // namespace cktune
