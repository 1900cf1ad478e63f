// CK transposes a channels-first tensor only up to 2 GiB. This op transposes a tensor of any size
// in pieces, with CK's elementwise op, and convolves with CK's op for large channels-last tensors.
#include <algorithm>
#include <array>
#include <type_traits>

#include "ck/tensor_operation/gpu/device/impl/device_elementwise_dynamic_vector_dims_impl.hpp"

namespace cktune {

// From `count` packed matrices of `rows` x `columns` to their transposes.
template <typename T> struct Transposition {
  long long count, rows, columns;

  // Offsets are 32 bits, and must also reach the unused part of a piece's last tile.
  static constexpr long long longest_line = (1 << 26) / sizeof(T);
  static constexpr long long largest_piece = (1 << 28) / sizeof(T);
  static constexpr long long largest_batched = (1 << 24) / sizeof(T);

  bool is_supported() const { return std::max(rows, columns) <= longest_line; }
  std::size_t bytes() const { return count * rows * columns * sizeof(T); }

  float run(const void *from, void *to, const StreamConfig &stream) const {
    using Op = ck::tensor_operation::device::DeviceElementwiseImpl<
        ck::Tuple<T>, ck::Tuple<T>, ck::tensor_operation::element_wise::PassThrough, 3, 256, 64, 16,
        2, 2, ck::Sequence<0, 1>, ck::Sequence<1>, ck::Sequence<1>>;
    const long long size = rows * columns;
    const int matrices = step(count, size <= largest_batched ? size : largest_piece);
    const int height = step(rows, columns), width = step(columns, rows);
    const int apart = matrices > 1 ? size : 2; // CK takes the least stride for the contiguous one
    const auto rest = [](long long left, int most) -> int { return left < most ? left : most; };
    float time = 0;
    for (long long i = 0; i < count; i += matrices)
      for (long long y = 0; y < rows; y += height)
        for (long long x = 0; x < columns; x += width)
          time += Op::MakeInvoker().Run(
              Op::MakeArgument(
                  {rest(count - i, matrices), rest(rows - y, height), rest(columns - x, width)},
                  {{{apart, static_cast<int>(columns), 1}}}, {{{apart, 1, static_cast<int>(rows)}}},
                  {static_cast<const T *>(from) + i * size + y * columns + x},
                  {static_cast<T *>(to) + i * size + x * rows + y}, {}),
              stream);
    return time;
  }

private:
  // Every length is cut at least once, so that a small problem tests the pieces' offsets.
  static int step(long long length, long long stride) {
    return std::clamp(largest_piece / stride, 1LL, (length + 1) / 2);
  }
};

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
struct TransposedConvFwd_Large_Tensor {
  template <typename In2D, typename In3D> using ByRank = std::conditional_t<NDim == 2, In2D, In3D>;
  using Convolution =
      ck::tensor_operation::device::DeviceGroupedConvFwdMultipleD_Xdl_CShuffle_Large_Tensor<
          NDim,
          ByRank<ck::tensor_layout::convolution::NHWGC, ck::tensor_layout::convolution::NDHWGC>,
          ByRank<ck::tensor_layout::convolution::GKYXC, ck::tensor_layout::convolution::GKZYXC>,
          DsLayout,
          ByRank<ck::tensor_layout::convolution::NHWGK, ck::tensor_layout::convolution::NDHWGK>, A,
          B, Accumulator, Shuffled, Ds, E, AOperation, BOperation, EOperation, Specialization,
          Padding, Prefetch, BlockSize, MPerBlock, NPerBlock, KPerBlock, AK1, BK1, MPerXDL, NPerXDL,
          MXdlPerWave, NXdlPerWave, ACluster, AArrangeOrder, AAccessOrder, ADim, ALoad, AStore,
          AExtra, BCluster, BArrangeOrder, BAccessOrder, BDim, BLoad, BStore, BExtra, RoundM,
          RoundN, ECluster, EStore, ACompute, BCompute, Scheduler>;
  static constexpr int NumDTensor = 0;
  using Lengths = std::array<ck::long_index_t, NDim + 3>; // group, batch or K, channel, then space
  using Spatial = std::array<ck::long_index_t, NDim>;

  struct Argument : ck::tensor_operation::device::BaseArgument {
    const void *a, *b;
    void *e;
    Lengths a_lengths, b_lengths, e_lengths;
    Spatial strides, dilations, left_pads, right_pads;
    bool is_packed;

    Transposition<A> input() const {
      return {a_lengths[1], a_lengths[0] * a_lengths[2], positions(a_lengths)};
    }
    Transposition<B> weight() const {
      return {b_lengths[0] * b_lengths[1], b_lengths[2], positions(b_lengths)};
    }
    Transposition<E> output() const {
      return {e_lengths[1], positions(e_lengths), e_lengths[0] * e_lengths[2]};
    }

    // The workspace holds the three tensors with channels last.
    std::size_t b_offset() const { return (input().bytes() + 127) / 128 * 128; }
    std::size_t e_offset() const { return (b_offset() + weight().bytes() + 127) / 128 * 128; }
    std::size_t GetWorkspaceSizeBytes() const { return e_offset() + output().bytes(); }
    char *workspace() const { return static_cast<char *>(p_workspace_); }

    auto convolution() const {
      return Convolution::MakeArgument(
          workspace(), workspace() + b_offset(), {}, workspace() + e_offset(), a_lengths,
          packed(a_lengths, false, false), b_lengths, packed(b_lengths, true, false), {}, {},
          e_lengths, packed(e_lengths, false, false), strides, dilations, left_pads, right_pads, {},
          {}, {});
    }
  };

  struct Invoker {
    float Run(const Argument &x, const StreamConfig &stream = {}) const {
      float time = x.input().run(x.a, x.workspace(), stream);
      time += x.weight().run(x.b, x.workspace() + x.b_offset(), stream);
      time += Convolution::MakeInvoker().Run(x.convolution(), stream);
      return time + x.output().run(x.workspace() + x.e_offset(), x.e, stream);
    }
  };

  // As CK's forward convolutions take it, with 64-bit lengths.
  static Argument MakeArgument(const void *a, const void *b, const std::array<const void *, 0> &,
                               void *e, const Lengths &a_lengths, const Lengths &a_strides,
                               const Lengths &b_lengths, const Lengths &b_strides,
                               const std::array<Lengths, 0> &, const std::array<Lengths, 0> &,
                               const Lengths &e_lengths, const Lengths &e_strides,
                               const Spatial &strides, const Spatial &dilations,
                               const Spatial &left_pads, const Spatial &right_pads, AOperation = {},
                               BOperation = {}, EOperation = {}) {
    Argument x;
    x.a = a, x.b = b, x.e = e;
    x.a_lengths = a_lengths, x.b_lengths = b_lengths, x.e_lengths = e_lengths;
    x.strides = strides, x.dilations = dilations;
    x.left_pads = left_pads, x.right_pads = right_pads;
    x.is_packed = a_strides == packed(a_lengths, false, true) &&
                  b_strides == packed(b_lengths, true, true) &&
                  e_strides == packed(e_lengths, false, true);
    return x;
  }

  static bool IsSupportedArgument(const Argument &x) {
    return x.p_workspace_ && x.is_packed && x.input().is_supported() && x.weight().is_supported() &&
           x.output().is_supported() && Convolution::IsSupportedArgument(x.convolution());
  }
  static Invoker MakeInvoker() { return {}; }
  static std::size_t GetWorkSpaceSize(const Argument *x) { return x->GetWorkspaceSizeBytes(); }
  static void SetWorkSpacePointer(Argument *x, void *workspace) { x->p_workspace_ = workspace; }

private:
  static long long positions(const Lengths &lengths) {
    long long count = 1;
    for (int i = 3; i < NDim + 3; ++i)
      count *= lengths[i];
    return count;
  }

  // The strides of NGCHW or NHWGC; for the weight, of GKCYX or GKYXC.
  static Lengths packed(const Lengths &lengths, bool is_weight, bool has_channels_first) {
    Lengths strides;
    ck::long_index_t stride = 1;
    const auto place = [&](int i) { strides[i] = stride, stride *= lengths[i]; };
    const auto channels = [&] {
      place(2);
      if (!is_weight)
        place(0);
    };
    if (!has_channels_first)
      channels();
    for (int i = NDim + 2; i >= 3; --i)
      place(i);
    if (has_channels_first)
      channels();
    place(1);
    if (is_weight)
      place(0);
    return strides;
  }
};

} // namespace cktune
