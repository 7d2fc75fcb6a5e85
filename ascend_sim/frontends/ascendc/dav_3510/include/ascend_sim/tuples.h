// The part of Std that templates for DAV_3510 use.
#pragma once

#include <tuple>
#include <utility>

namespace AscendC::Std {

using std::declval, std::forward, std::move;
using std::forward_as_tuple, std::get, std::make_tuple, std::tie, std::tuple;
using std::index_sequence, std::make_index_sequence;
using std::tuple_element, std::tuple_size, std::tuple_size_v;

template <typename A, typename B>
using IsSame = std::is_same<A, B>;
template <typename T>
using remove_cvref_t = std::remove_cv_t<std::remove_reference_t<T>>;

}  // namespace AscendC::Std
