// CK transposes a channels-first tensor only up to 2 GiB. This transposes a tensor of any size, in
// pieces, with CK's elementwise op.
#include <algorithm>
#include <array>
#include <type_traits>

#include "ck/tensor_operation/gpu/device/impl/device_elementwise_dynamic_vector_dims_impl.hpp"
#include "ck/tensor_operation/gpu/element/element_wise_operation.hpp"

namespace cktune::large {

using Index = ck::long_index_t;
using PassThrough = ck::tensor_operation::element_wise::PassThrough;
template <int NDim>
using Lengths = std::array<Index, NDim + 3>; // group, batch or K, channel, space

// CK's layouts with channels last.
namespace layouts = ck::tensor_layout::convolution;
template <int NDim> using InLayout = std::conditional_t<NDim == 2, layouts::NHWGC, layouts::NDHWGC>;
template <int NDim>
using WeiLayout = std::conditional_t<NDim == 2, layouts::GKYXC, layouts::GKZYXC>;
template <int NDim>
using OutLayout = std::conditional_t<NDim == 2, layouts::NHWGK, layouts::NDHWGK>;

// The strides of NGCHW or NHWGC; for the weight, of GKCYX or GKYXC.
template <std::size_t Rank>
std::array<Index, Rank> packed(const std::array<Index, Rank> &lengths, bool is_weight,
                               bool has_channels_first) {
  std::array<Index, Rank> strides;
  Index stride = 1;
  const auto place = [&](int i) { strides[i] = stride, stride *= lengths[i]; };
  const auto channels = [&] {
    place(2);
    if (!is_weight)
      place(0);
  };
  if (!has_channels_first)
    channels();
  for (int i = Rank - 1; i >= 3; --i)
    place(i);
  if (has_channels_first)
    channels();
  place(1);
  if (is_weight)
    place(0);
  return strides;
}

// Where the elements of a `Tensor` lie.
template <typename T> struct View {
  T *start;
  Index apart, channel_stride, position_stride;
};

// A tensor as `count` matrices of `channels` x `positions`.
struct Tensor {
  Index count, channels, positions = 1;

  template <std::size_t Rank>
  Tensor(const std::array<Index, Rank> &lengths, bool is_weight)
      : count(lengths[1] * (is_weight ? lengths[0] : 1)),
        channels(lengths[2] * (is_weight ? 1 : lengths[0])) {
    for (std::size_t i = 3; i < Rank; ++i)
      positions *= lengths[i];
  }

  template <typename T> View<T> view(T *start, bool has_channels_first) const {
    const Index size = channels * positions;
    return has_channels_first ? View<T>{start, size, positions, 1}
                              : View<T>{start, size, 1, channels};
  }

  // In a workspace.
  template <typename T> std::size_t bytes() const {
    return (count * channels * positions * sizeof(T) + 127) / 128 * 128;
  }

  template <typename T>
  float to_channels_last(const void *from, void *to, const StreamConfig &stream) const {
    return apply<PassThrough>(stream, view(static_cast<T *>(to), false),
                              view(static_cast<const T *>(from), true));
  }

  // Sets each element of `to` to the `Operation` of the elements of `from`.
  template <typename Operation, typename To, typename... From>
  float apply(const StreamConfig &stream, View<To> to, View<const From>... from) const {
    using Op = ck::tensor_operation::device::DeviceElementwiseImpl<
        ck::Tuple<From...>, ck::Tuple<To>, Operation, 3, 256, 64, 16, 2, 2, ck::Sequence<0, 1>,
        ck::Sequence<(sizeof(From) > 0)...>, ck::Sequence<1>>;
    constexpr Index largest = (1 << 28) / std::max({sizeof(To), sizeof(From)...});
    // Offsets are 32 bits, and must also reach the unused part of a piece's last tile. So a piece
    // takes no step that is longer than `longest`. Every length is cut at least once, so that a
    // small problem tests the pieces' offsets.
    const auto step = [](Index length, Index stride, Index longest) -> Index {
      return stride > longest ? 1 : std::min(largest / stride, (length + 1) / 2);
    };
    const Index matrices = step(count, channels * positions, largest / 16);
    const Index height = step(channels, positions, largest / 4);
    const Index width = step(positions, channels, largest / 4);
    const auto strides = [&](const auto &x) { // CK takes the least stride for the contiguous one
      const auto of = [](Index length, Index stride) -> int {
        return length > 1 || stride < 2 ? stride : 2;
      };
      return std::array<int, 3>{of(matrices, x.apart), of(height, x.channel_stride),
                                of(width, x.position_stride)};
    };
    float time = 0;
    for (Index i = 0; i < count; i += matrices)
      for (Index c = 0; c < channels; c += height)
        for (Index p = 0; p < positions; p += width) {
          const auto at = [&](const auto &x) {
            return x.start + i * x.apart + c * x.channel_stride + p * x.position_stride;
          };
          const std::array<int, 3> lengths{int(std::min(count - i, matrices)),
                                           int(std::min(channels - c, height)),
                                           int(std::min(positions - p, width))};
          time += Op::MakeInvoker().Run(Op::MakeArgument(lengths, {strides(from)...}, {strides(to)},
                                                         {at(from)...}, {at(to)}, {}),
                                        stream);
        }
    return time;
  }
};

// What CK's device ops have in common with those that are made of them here.
struct OpWithWorkspace {
  template <typename Argument> static std::size_t GetWorkSpaceSize(const Argument *x) {
    return x->GetWorkspaceSizeBytes();
  }
  static void SetWorkSpacePointer(ck::tensor_operation::device::BaseArgument *x, void *workspace) {
    x->p_workspace_ = workspace;
  }
};

} // namespace cktune::large
