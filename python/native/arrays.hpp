// Python's arrays as Tilefold's tensors, without copying.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <forward_list>
#include <optional>
#include <vector>

#include "tilefold/tilefold.hpp"

namespace tilefold::python {

namespace nb = nanobind;

/// A shape, or an option's value for each axis, as Python gives it.
using Axes = std::vector<int64_t>;

struct Output {
  nb::object array;
  Tensor tensor;
};

/// Makes views of one call's arguments, and keeps their memory alive while the GIL is released.
/// `operation` and `name` are what an error calls the function and the argument.
class Views {
 public:
  explicit Views(const char* operation) : operation_(operation) {}

  ConstTensor input(nb::handle object, const char* name);
  std::optional<ConstTensor> optional_input(nb::handle object, const char* name);
  Tensor output(nb::handle object, const char* name);

  /// An array or a number.
  ConstTensor operand(nb::handle object, const char* name);

  /// `out`, whatever its shape, or if that is None an uninitialised NumPy array.
  Output result(nb::handle out, const Dims& shape, Layout layout);

 private:
  const char* operation_;
  std::vector<nb::ndarray<nb::ro>> arrays_;
  std::forward_list<float> numbers_;
};

/// The layout that `tensor` has or was sliced from; channels-last if its strides do not tell.
Layout layout_of(const ConstTensor& tensor);

nb::tuple to_tuple(const Dims& shape);

}  // namespace tilefold::python
