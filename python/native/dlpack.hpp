// Gets at the memory of any array that DLPack or the buffer protocol can describe.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

#include "tilefold/tilefold.hpp"

namespace tilefold::python {

namespace nb = nanobind;

struct Imported {
  nb::ndarray<nb::ro> array;  // Keeps the memory alive.
  std::optional<Type> type;   // None for one that the library lacks.
};

/// Never converts: a hidden copy would cost more than many a convolution, and lose precision.
std::optional<Imported> import_array(nb::handle object, bool writable);

/// A view for as long as the object lives, in a tenth of the time. Nothing unless the object has
/// DLPack's C interface and the library can take it.
std::optional<Tensor> borrow_array(nb::handle object);

nb::dlpack::dtype to_dlpack(Type type);

}  // namespace tilefold::python
