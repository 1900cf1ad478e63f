// CK's backward convolutions end at 2 GiB. A larger one is cut into slices with channels last, each
// of which is a convolution of its own.
namespace cktune::large {

// Some whole images, or some rows of one image. A row is a step in the first spatial dimension.
template <int NDim> struct Slice {
  using Lengths = std::array<ck::index_t, NDim + 3>;
  using Spatial = std::array<ck::index_t, NDim>;

  Index image, in_row, out_row; // where it starts
  Lengths in, in_strides, weight, weight_strides, out, out_strides;
  Spatial strides, dilations, left_pads, right_pads;
};

template <typename T, std::size_t Size> auto narrow(const std::array<T, Size> &wide) {
  std::array<ck::index_t, Size> numbers;
  std::copy(wide.begin(), wide.end(), numbers.begin());
  return numbers;
}

// `In` and `Out` are the types of the input and the output, or of their gradients. Rows are shared
// out among the slices in the input if `CutsInput`, and otherwise in the output.
template <int NDim, typename Layout, typename In, typename Out, bool CutsInput>
struct SlicedConv : ck::tensor_operation::device::BaseArgument {
  static constexpr bool has_channels_first = !std::is_same_v<Layout, InLayout<NDim>>;

  Lengths<NDim> in, weight, out;
  typename Slice<NDim>::Spatial strides, dilations, left_pads, right_pads;
  bool is_packed;
  int k_batch_;

  template <typename Spatial>
  SlicedConv(const Lengths<NDim> &in_, const Lengths<NDim> &in_strides,
             const Lengths<NDim> &weight_, const Lengths<NDim> &weight_strides,
             const Lengths<NDim> &out_, const Lengths<NDim> &out_strides, const Spatial &strides_,
             const Spatial &dilations_, const Spatial &left_pads_, const Spatial &right_pads_,
             int k_batch)
      : in(in_), weight(weight_), out(out_), strides(narrow(strides_)),
        dilations(narrow(dilations_)), left_pads(narrow(left_pads_)),
        right_pads(narrow(right_pads_)),
        is_packed(in_strides == packed(in, false, has_channels_first) &&
                  weight_strides == packed(weight, true, has_channels_first) &&
                  out_strides == packed(out, false, has_channels_first)),
        k_batch_(k_batch) {}

  Tensor input() const { return {in, false}; }
  Tensor filters() const { return {weight, true}; }
  Tensor output() const { return {out, false}; }
  void *workspace(std::size_t offset) const { return static_cast<char *>(p_workspace_) + offset; }

  // A slice's start in a tensor with channels last, in elements.
  static Index offset(const Lengths<NDim> &lengths, Index image, Index row) {
    const auto own = packed(lengths, false, false);
    return image * own[1] + row * own[3];
  }

  // Whether the problem can be cut, and CK `supports` each slice.
  template <typename Supports> bool is_supported(Supports supports) const {
    bool holds = is_packed && std::max(left_pads[0], right_pads[0]) < reach();
    holds &= p_workspace_ || !has_channels_first;
    each_slice([&](const Slice<NDim> &x) {
      const Index in_bytes = offset(in, x.in[1] - 1, x.in[3]) * sizeof(In);
      const Index out_bytes = offset(out, x.out[1] - 1, x.out[3]) * sizeof(Out);
      holds = holds && std::max(in_bytes, out_bytes) < Index(1) << 31 && supports(x);
    });
    return holds;
  }

  // The last image is always cut, so that a small problem tests both kinds of slice.
  template <typename Visit> void each_slice(Visit visit) const {
    const Index room = 1 << 30, rows = CutsInput ? in[3] : out[3];
    const Index bytes = std::max(offset(in, 1, 0) * sizeof(In), offset(out, 1, 0) * sizeof(Out));
    const Index batch = room / bytes, whole = batch ? in[1] - 1 : 0;
    const Index most = std::max<Index>(rows * room / bytes - reach() + 1, 1);
    const Index parts = std::max<Index>((rows + most - 1) / most, 2),
                step = (rows + parts - 1) / parts;
    for (Index image = 0; image < whole; image += batch)
      visit(slice(image, std::min(batch, whole - image), 0, in[3], 0, out[3]));
    for (Index image = whole; image < in[1]; ++image)
      for (Index row = 0; row < rows; row += step)
        visit(rows_of(image, row, std::min(row + step, rows)));
  }

private:
  Index reach() const { return (weight[3] - 1) * dilations[0] + 1; }

  // With the rows of the other tensor that these rows meet.
  Slice<NDim> rows_of(Index image, Index begin, Index end) const {
    const Index stride = strides[0], pad = left_pads[0];
    if (!CutsInput)
      return slice(image, 1, std::max<Index>(begin * stride - pad, 0),
                   std::min((end - 1) * stride - pad + reach(), in[3]), begin, end);
    const Index earliest = (std::max<Index>(begin + pad - reach() + 1, 0) + stride - 1) / stride;
    const Index first = std::min({earliest, (begin + pad) / stride, out[3] - 1});
    return slice(image, 1, begin, end, first, std::min((end - 1 + pad) / stride + 1, out[3]));
  }

  Slice<NDim> slice(Index image, Index images, Index in_row, Index in_end, Index out_row,
                    Index out_end) const {
    Lengths<NDim> x = in, y = out;
    x[1] = y[1] = images, x[3] = in_end - in_row, y[3] = out_end - out_row;
    auto left = left_pads, right = right_pads;
    left[0] += in_row - out_row * strides[0];
    right[0] = std::max<Index>((y[3] - 1) * strides[0] + reach() - left[0] - x[3], 0);
    return {image,
            in_row,
            out_row,
            narrow(x),
            narrow(packed(x, false, false)),
            narrow(weight),
            narrow(packed(weight, true, false)),
            narrow(y),
            narrow(packed(y, false, false)),
            strides,
            dilations,
            left,
            right};
  }
};

} // namespace cktune::large
