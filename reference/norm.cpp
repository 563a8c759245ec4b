#include "reference/norm.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <unordered_map>

namespace tilefold::reference {
namespace {

struct Moments {
  double mean = 0;
  double variance = 0;
};

bool follows_axes(const NormReference& norm) {
  return norm.kind == TILEFOLD_NORM_LAYER || norm.kind == TILEFOLD_NORM_RMS;
}

Moments moments_around(const NormReference& norm, const View& input, Index index) {
  if (norm.kind == TILEFOLD_NORM_BATCH) return {norm.mean[{index[1]}], norm.variance[{index[1]}]};
  const Shape extents = norm.set_shape(input.shape);
  for (size_t axis = 0; axis < extents.size(); ++axis) index[axis] -= index[axis] % extents[axis];
  const View set{&input[index], extents, input.strides};
  const auto average = [&](const auto& term) {
    double total = 0;
    for_each_index(extents, [&](const Index& at) { total += term(set[at]); });
    return total / static_cast<double>(element_count(extents));
  };
  const double mean = norm.kind == TILEFOLD_NORM_RMS ? 0 : average([](double x) { return x; });
  return {mean, average([=](double x) { return (x - mean) * (x - mean); })};
}

}  // namespace

Shape NormReference::set_shape(const Shape& shape) const {
  Shape extents = shape;
  if (follows_axes(*this)) {
    for (size_t i = 0; i < shape.size(); ++i) {
      if (i < axis || i >= axis + axis_count) extents[i] = 1;
    }
    return extents;
  }
  if (kind != TILEFOLD_NORM_BATCH) extents[0] = 1;
  extents[1] = kind == TILEFOLD_NORM_GROUP ? shape[1] / groups : 1;
  return extents;
}

int64_t NormReference::set_of(const Shape& shape, const Index& index) const {
  const Shape extents = set_shape(shape);
  int64_t number = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    number = number * (shape[i] / extents[i]) + index[i] / extents[i];
  }
  return number;
}

Shape NormReference::parameter_shape(const Shape& shape) const {
  if (!follows_axes(*this)) return {shape[1]};
  const auto first = shape.begin() + static_cast<ptrdiff_t>(axis);
  return {first, first + static_cast<ptrdiff_t>(axis_count)};
}

Formula NormReference::of(const View& input) const {
  const auto known = std::make_shared<std::unordered_map<int64_t, Moments>>();
  const auto at = [norm = *this, input, known](const Index& index) {
    const auto [entry, is_new] = known->try_emplace(norm.set_of(input.shape, index));
    if (is_new) entry->second = moments_around(norm, input, index);
    const auto [centre, spread] = entry->second;

    Index place{index[1]};
    if (follows_axes(norm)) std::copy_n(&index[norm.axis], norm.axis_count, place.begin());
    const double gain = norm.scale.data != nullptr ? norm.scale[place] : 1;
    const double offset = norm.shift.data != nullptr ? norm.shift[place] : 0;
    const double factor = gain / std::sqrt(spread + norm.epsilon);
    const double centred = input[index] - centre;

    // A batch norm is one product and one sum, whose two constants are rounded too.
    const double roundings = norm.kind == TILEFOLD_NORM_BATCH ? 4 : 2;
    const double error = 2e-6 * std::max(std::abs(centred), std::sqrt(spread)) +
                         roundings * kRounding * std::abs(centre);
    return Estimate{centred * factor + offset,
                    error * std::abs(factor) + 2 * kRounding * std::abs(offset)};
  };
  return {input.shape, at};
}

}  // namespace tilefold::reference
