// Fast checks that an optimised PyTorch model still has the attributes and weights that it had when
// it was captured. They run at every call of the model.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace tilefold::python {

namespace nb = nanobind;

/// Hashes memory. It takes an address and not a tensor, since PyTorch counts any export of a tensor
/// as a write to it.
size_t digest(uintptr_t address, size_t bytes);

/// Whether the dicts are unchanged. `contents` lists each dict as it was, followed by its keys and
/// values, and these are compared by identity.
bool dicts_hold(const nb::list& dicts, const nb::list& contents);

/// A number that grows whenever one of the dicts is changed. It is 0 from Python 3.12 on, whose
/// dicts have no versions.
uint64_t dicts_version(const nb::list& dicts);

/// Whether, for each tuple of a dict, a key and a value, `dict.get(key)` is that very value.
bool entries_hold(const nb::list& entries);

/// Whether, for each tuple of an owner, a name and a value, `getattr(owner, name, None)` is that
/// very value.
bool attributes_hold(const nb::list& attributes);

/// Whether each object's type is the one at its place in `classes`.
bool classes_hold(const nb::list& objects, const nb::list& classes);

/// Remembers some objects, which it does not keep alive, and some pieces of memory.
class Snapshot {
 public:
  using Piece = std::pair<uintptr_t, size_t>;  // An address and a number of bytes.

  Snapshot(const nb::list& objects, std::vector<Piece> pieces);

  /// Whether these are the same objects, and no byte has changed. It reads a piece only if all of
  /// that holds for what comes before, so an earlier piece can vouch that a later one still exists.
  bool holds(const nb::list& objects) const;

 private:
  std::vector<const PyObject*> objects_;
  std::vector<Piece> pieces_;
  std::vector<char> bytes_;
};

}  // namespace tilefold::python
