// Quicker bodies for a few of CK's functions. `shortcuts.py` puts each macro in its place.
// Each gives the value that CK's own body gives, without a lambda for every index.
#pragma once

#include "fast_calls.hpp"

#include "ck/tensor_description/multi_index_transform.hpp"

// Which transform has a hidden dimension among its upper ones, and at which place. CK only asks
// this while it compiles.
#define CKTUNE_FIND_DIMENSION                                                                      \
  constexpr auto place =                                                                           \
      cktune::find(VisibleDimensionIds::At(IDim), (UpperDimensionIdss *)nullptr);                  \
  return Tuple<index_t, index_t, bool>(+place.at[0], +place.at[1], place.size > 0);

#define CKTUNE_COUNT_DIMENSIONS                                                                    \
  return cktune::count_distinct((LowerDimensionIdss *)nullptr, (UpperDimensionIdss *)nullptr);

// This one stands before CK's body. clang leaves it out of the code that it generates.
#define CKTUNE_CONSTANT_OFFSET                                                                     \
  if constexpr (requires { cktune::strides_of(&transforms_); })                                    \
    if (__builtin_is_constant_evaluated())                                                         \
      return cktune::dot(idx, decltype(cktune::strides_of(&transforms_)){},                        \
                         make_index_sequence<ndim_visible_>{});

#define CKTUNE_CURVE_INDEX                                                                         \
  return cktune::as_tuple(typename cktune::AsSequence<cktune::on_curve(                            \
                              AccessIdx1d, SnakeCurved, TensorLengths{}, DimAccessOrder{},         \
                              ScalarsPerAccess{})>::type{});

namespace cktune {

template <index_t... Values> constexpr index_t place_of(index_t value, ck::Sequence<Values...>) {
  index_t place = 0, found = -1;
  ((found = Values == value ? place : found, ++place), ...);
  return found;
}

template <typename... Rows> constexpr List<2> find(index_t value, const ck::Tuple<Rows...> *) {
  const index_t places[] = {place_of(value, Rows{})...};
  for (index_t row = sizeof...(Rows); row--;)
    if (places[row] >= 0)
      return {2, {row, places[row]}};
  return {};
}

template <typename... Lower, typename... Upper>
constexpr index_t count_distinct(const ck::Tuple<Lower...> *, const ck::Tuple<Upper...> *) {
  index_t count = 0;
  for (index_t value = 0; value < (Lower::Size() + ... + (Upper::Size() + ...)); ++value)
    count += ((place_of(value, Lower{}) >= 0) || ... || ((place_of(value, Upper{}) >= 0) || ...));
  return count;
}

// Only a descriptor with one transform, and constant strides, has these.
template <index_t... Strides> ck::Sequence<Strides...> constants(ck::Tuple<ck::Number<Strides>...>);
template <typename Lengths, typename Strides>
auto strides_of(const ck::Tuple<ck::Embed<Lengths, Strides, false>> *)
    -> decltype(constants(Strides{}));
template <typename Lengths>
auto strides_of(const ck::Tuple<ck::UnMerge<Lengths, false>> *)
    -> decltype(constants(typename ck::UnMerge<Lengths, false>::UpLengthsScan{}));

template <typename... Types, index_t... Strides, index_t... Places>
constexpr index_t dot(const ck::Tuple<Types...> &index, ck::Sequence<Strides...>,
                      ck::Sequence<Places...>) {
  using namespace ck::detail;
  return (... + (index.TupleElementKeyData<TupleElementKey<Places>, Types>::mData * Strides));
}
template <index_t... Index, index_t... Strides, typename Places>
constexpr index_t dot(ck::Sequence<Index...>, ck::Sequence<Strides...>, Places) {
  return (... + (Index * Strides));
}

// Where an access starts. On a snake, every other pass along a dimension runs backwards.
template <index_t... Lengths, index_t... Order, index_t... Widths>
constexpr auto on_curve(index_t access, bool snake, ck::Sequence<Lengths...>,
                        ck::Sequence<Order...>, ck::Sequence<Widths...>) {
  const index_t counts[] = {Lengths / Widths...}, order[] = {Order...}, widths[] = {Widths...};
  List<sizeof...(Order)> index{sizeof...(Order)};
  for (index_t level = index.size; level--;) {
    const index_t dim = order[level], count = counts[dim], at = level ? access % count : access;
    access = level ? access / count : 0;
    index.at[dim] = (snake && access % 2 ? count - 1 - at : at) * widths[dim];
  }
  return index;
}

template <index_t... Values> constexpr auto as_tuple(ck::Sequence<Values...>) {
  return ck::MultiIndex<sizeof...(Values)>(Values...);
}

} // namespace cktune
