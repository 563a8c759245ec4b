// Fast checks that an optimised PyTorch model still has the attributes and weights that it had when
// it was captured. They run at every call of the model.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>

namespace tilefold::python {

namespace nb = nanobind;

/// Hashes memory. It takes an address and not a tensor, since PyTorch counts any export of a tensor
/// as a write to it.
size_t digest(uintptr_t address, size_t bytes);

/// Whether the dicts are unchanged. `contents` lists each dict as it was, followed by its keys and
/// values, and these are compared by identity.
bool dicts_hold(const nb::list& dicts, const nb::list& contents);

/// Whether, for each tuple of a dict, a key and a value, `dict.get(key)` is that very value.
bool entries_hold(const nb::list& entries);

}  // namespace tilefold::python
