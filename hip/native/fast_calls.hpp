// For drafts: quicker code for CK's smallest helpers and innermost loops. `shortcuts.py` puts each
// macro in its place. Each does what CK's code does, without several functions for every element.
#pragma once

#include "fast_sequences.hpp"

#define CKTUNE_ELEMENT                                                                             \
  return this->detail::TupleElementKeyData<detail::TupleElementKey<I>,                             \
                                           __type_pack_element<I, Xs...>>::mData;

#define CKTUNE_EVERY_INDEX                                                                         \
  cktune::Grid<remove_cvref_t<Lengths>, Orders>::visit(                                            \
      f, cktune::Steps<0, 1, cktune::product(Lengths{})>{});

#define CKTUNE_TIE                                                                                 \
  return [&f]<index_t... Each>(Sequence<Each...>) {                                                \
    return tie(f(Number<Each>{})...);                                                              \
  }(cktune::Steps<0, 1, N>{});

#define CKTUNE_SCATTER cktune::scatter(y, picks, x, cktune::Steps<0, 1, sizeof...(Is)>{});

// The DL kernels' epilogue for a row of outputs, and their two operands of one inner product. The
// descriptors of these buffers are packed, so the last index has a stride of 1.
#define CKTUNE_DL_EPILOGUE                                                                         \
  cktune::finish_row<c_thread_desc_m0_m10_m11_n0_n10_n11.CalculateOffset(                          \
      make_multi_index(0, m10, m11, 0, n10, 0))>(                                                  \
      cde_element_op, c_thread_buf, ds_thread_buf, cktune::Steps<0, 1, NumDTensor>{},              \
      cktune::Steps<0, 1, c_m10_m11_n10_n11_thread_tensor_lengths[I3]>{});

#define CKTUNE_DL_OPERANDS                                                                         \
  cktune::gather<FloatA, AThreadDesc_TK0_TM0_TM1_TK1{}.CalculateOffset(                            \
                             a_origin_idx + make_multi_index(+tk0, +tm0, +tm1, 0))>(               \
      a_vec, a_buf, cktune::Steps<0, 1, TK1>{});                                                   \
  cktune::gather<FloatB, BThreadDesc_TK0_TN0_TN1_TK1{}.CalculateOffset(                            \
                             b_origin_idx + make_multi_index(+tk0, +tn0, +tn1, 0))>(               \
      b_vec, b_buf, cktune::Steps<0, 1, TK1>{});

namespace cktune {

template <index_t... Values> constexpr index_t product(ck::Sequence<Values...>) {
  return (1 * ... * Values);
}

// The steps between two indices along `dim`, where the last of `Order` moves fastest.
template <index_t... Lengths, index_t... Order>
constexpr index_t period(index_t dim, ck::Sequence<Lengths...>, ck::Sequence<Order...>) {
  const index_t lengths[] = {Lengths...};
  index_t steps = 1;
  ((steps = Order == dim ? 1 : steps * lengths[Order]), ...);
  return steps;
}

template <typename Lengths, typename Order, typename = Steps<0, 1, Lengths::Size()>> struct Grid;
template <index_t... Lengths, typename Order, index_t... Dims>
struct Grid<ck::Sequence<Lengths...>, Order, ck::Sequence<Dims...>> {
  static constexpr index_t periods[] = {period(Dims, ck::Sequence<Lengths...>{}, Order{})...};
  template <index_t Step> using Index = ck::Sequence<Step / periods[Dims] % Lengths...>;

  // A list, since clang refuses a fold of more than 256 terms.
  template <typename F, index_t... Each> static constexpr void visit(F &f, ck::Sequence<Each...>) {
    const bool done[] = {true, (f(Index<Each>{}), true)...};
  }
};

template <typename To, index_t... Picks, typename From, index_t... Each>
constexpr void scatter(To &to, ck::Sequence<Picks...>, const From &from, ck::Sequence<Each...>) {
  ((to(ck::Number<Picks>{}) = from[ck::Number<Each>{}]), ...);
}

template <typename T, index_t First, typename Vector, typename Buffer, index_t... Each>
constexpr void gather(Vector &vector, const Buffer &buffer, ck::Sequence<Each...>) {
  ((vector.template AsType<T>()(ck::Number<Each>{}) = buffer[ck::Number<First + Each>{}]), ...);
}

template <index_t First, typename Op, typename Sums, typename Ds, index_t... D, index_t... Each>
constexpr void finish_row(const Op &op, Sums &sums, const Ds &ds, ck::Sequence<D...>,
                          ck::Sequence<Each...>) {
  const auto finish = [&](auto &sum, auto at) { op(sum, sum, ds[ck::Number<D>{}][at]...); };
  (finish(sums(ck::Number<First + Each>{}), ck::Number<Each>{}), ...);
}

} // namespace cktune
