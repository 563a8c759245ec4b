// Tells, at every call of a model, whether what was captured and packed is still what it holds.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>

namespace tilefold::python {

namespace nb = nanobind;

/// A hash of that memory. It takes an address, since PyTorch takes any export of a tensor for a
/// write to it.
size_t digest(uintptr_t address, size_t bytes);

/// Whether `contents` still is each dict followed by its very keys and values.
bool dicts_hold(const nb::list& dicts, const nb::list& contents);

/// Whether, for each tuple of a dict, a key and a value, `dict.get(key)` is that very value.
bool entries_hold(const nb::list& entries);

}  // namespace tilefold::python
