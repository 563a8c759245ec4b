// Python's arrays as Tilefold's tensors, without copying.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <forward_list>
#include <vector>

#include "tilefold/tilefold.hpp"

namespace tilefold::python {

namespace nb = nanobind;

/// Makes views of one call's arguments, and keeps their memory alive while the GIL is released.
/// `name` is what an error calls the argument.
class Views {
 public:
  ConstTensor input(nb::handle object, const char* name);
  Tensor output(nb::handle object, const char* name);

  /// An array or a number.
  ConstTensor operand(nb::handle object, const char* name);

 private:
  std::vector<nb::ndarray<nb::ro>> arrays_;
  std::forward_list<float> numbers_;
};

/// The layout that `tensor` has or was sliced from; channels-last if its strides do not tell.
Layout layout_of(const ConstTensor& tensor);

struct Output {
  nb::object array;
  Tensor tensor;
};

/// An uninitialised NumPy array that starts on a cache line.
Output allocate(const Dims& shape, Layout layout);

}  // namespace tilefold::python
