// Quicker ways to the types that CK's sequence metafunctions reach by recursion, one class for each
// element. They yield only types, and the same ones, so no kernel can change.
#pragma once

#include "ck/utility/sequence.hpp"

namespace cktune {

using ck::index_t;

template <index_t Room> struct List {
  index_t size = 0, at[Room + 1] = {};
};

template <auto Items, typename, index_t... Places> struct Picked {
  using type = ck::Sequence<Items.at[Places]...>;
};
template <auto Items> struct AsSequence {
  template <typename T, T... Places> using Pick = Picked<Items, T, Places...>;
  using type = typename __make_integer_seq<Pick, index_t, Items.size>::type;
};

template <index_t... Values> constexpr auto distinct(ck::Sequence<Values...>) {
  const index_t values[] = {Values..., 0};
  List<sizeof...(Values)> sorted;
  for (unsigned next = 0; next < sizeof...(Values); ++next) {
    index_t place = sorted.size;
    while (place > 0 && sorted.at[place - 1] > values[next])
      --place;
    if (place > 0 && sorted.at[place - 1] == values[next])
      continue;
    for (index_t from = sorted.size++; from > place; --from)
      sorted.at[from] = sorted.at[from - 1];
    sorted.at[place] = values[next];
  }
  return sorted;
}

template <index_t... Values> constexpr bool is_permutation(ck::Sequence<Values...> values) {
  constexpr index_t size = sizeof...(Values);
  return ((0 <= Values && Values < size) && ...) && distinct(values).size == size;
}

template <index_t... Values> constexpr auto inverse(ck::Sequence<Values...>) {
  List<sizeof...(Values)> places;
  ((places.at[Values] = places.size++), ...);
  return places;
}

template <index_t First, index_t Step> struct Progression {
  template <typename T, T... Places> struct Of {
    using type = ck::Sequence<(First + Places * Step)...>;
  };
};
template <index_t First, index_t Step, index_t Count>
using Steps =
    typename __make_integer_seq<Progression<First, Step>::template Of, index_t, Count>::type;

} // namespace cktune

// Each constraint only makes its specialisation win over CK's general case.
namespace ck {

template <typename Values>
struct sequence_unique_sort<Values, math::less<index_t>, math::equal<index_t>>
    : cktune::AsSequence<cktune::distinct(Values{})> {};

template <typename Map>
  requires true
struct is_valid_sequence_map<Map> : integral_constant<bool, cktune::is_permutation(Map{})> {};

template <typename Map>
  requires(is_valid_sequence_map<Map>::value)
struct sequence_map_inverse<Map> : cktune::AsSequence<cktune::inverse(Map{})> {};

template <index_t Count, index_t Value>
  requires(Count >= 0)
struct uniform_sequence_gen<Count, Value> {
  using type = cktune::Steps<Value, 0, Count>;
};

template <index_t First, index_t End, index_t Step>
  requires((First != 0 || Step != 1) && (End - First) / Step >= 0)
struct arithmetic_sequence_gen<First, End, Step> {
  using type = cktune::Steps<First, Step, (End - First) / Step>;
};

} // namespace ck
