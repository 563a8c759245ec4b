// Declares the parts of tilefold._native. Each adds its classes and functions to the module, and
// _native.pyi declares their types.
//
// The Python package parses options into numbers and caches layers, and these do the rest of a
// call. Arrays come as plain objects, None included, so that the error for a wrong one is ours.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"

namespace tilefold::python {

using namespace nb::literals;

/// The values of an option that is chosen by name.
using Names = std::map<std::string_view, int32_t>;

void bind_conv(nb::module_& module);
void bind_group_norm(nb::module_& module);

/// Binds the operations that have no weights.
void bind_functions(nb::module_& module);

}  // namespace tilefold::python
