#include "watch.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <span>
#include <string_view>

#include "base/architecture.hpp"

namespace tilefold::python {
namespace {

std::span<PyObject* const> items_of(const nb::list& list) {
  return {PySequence_Fast_ITEMS(list.ptr()), list.size()};
}

}  // namespace

size_t digest(uintptr_t address, size_t bytes) {
  return std::hash<std::string_view>()({std::bit_cast<const char*>(address), bytes});
}

bool dicts_hold(const nb::list& dicts, const nb::list& contents) {
  const Py_ssize_t count = PyList_GET_SIZE(contents.ptr());
  Py_ssize_t index = 0;
  const auto is_next = [&](PyObject* object) {
    return index < count && PyList_GET_ITEM(contents.ptr(), index++) == object;
  };
  const Py_ssize_t last = PyList_GET_SIZE(dicts.ptr()) - 1;
  const auto dict_at = [&](Py_ssize_t i) {
    return PyList_GET_ITEM(dicts.ptr(), std::min(i, last));
  };
  for (Py_ssize_t i = 0; i <= last; ++i) {
    // The model's last call has pushed them all out of the cache.
    impl::prefetch(dict_at(i + 16));
    impl::prefetch(std::bit_cast<PyDictObject*>(dict_at(i + 8))->ma_keys);
    impl::prefetch(std::bit_cast<PyDictObject*>(dict_at(i + 8))->ma_values);
    if (!is_next(dict_at(i))) return false;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t place = 0; PyDict_Next(dict_at(i), &place, &key, &value) != 0;) {
      if (!is_next(key) || !is_next(value)) return false;
    }
  }
  return index == count;
}

uint64_t dicts_version([[maybe_unused]] const nb::list& dicts) {
  uint64_t version = 0;
#if PY_VERSION_HEX < 0x030C0000
  for (PyObject* dict : items_of(dicts)) {
    version = std::max(version, std::bit_cast<PyDictObject*>(dict)->ma_version_tag);
  }
#endif
  return version;
}

bool entries_hold(const nb::list& entries) {
  for (const nb::handle entry : entries) {
    const auto part = [&](Py_ssize_t index) { return PyTuple_GET_ITEM(entry.ptr(), index); };
    PyObject* value = PyDict_GetItem(part(0), part(1));
    if ((value != nullptr ? value : Py_None) != part(2)) return false;
  }
  return true;
}

bool attributes_hold(const nb::list& attributes) {
  // The model's last call has pushed all of this out of the cache.
  for (PyObject* entry : items_of(attributes)) impl::prefetch(entry);
  for (PyObject* entry : items_of(attributes)) {
    for (Py_ssize_t part = 0; part < 3; ++part) impl::prefetch(PyTuple_GET_ITEM(entry, part));
  }
  for (const nb::handle entry : attributes) {
    const auto part = [&](Py_ssize_t index) { return PyTuple_GET_ITEM(entry.ptr(), index); };
    const nb::object value = nb::steal(PyObject_GetAttr(part(0), part(1)));
    if (!value.is_valid()) {
      if (PyErr_ExceptionMatches(PyExc_AttributeError) == 0) throw nb::python_error();
      PyErr_Clear();
    }
    if ((value.is_valid() ? value.ptr() : Py_None) != part(2)) return false;
  }
  return true;
}

bool classes_hold(const nb::list& objects, const nb::list& classes) {
  const auto class_of = [](PyObject* object) { return std::bit_cast<PyObject*>(Py_TYPE(object)); };
  return std::ranges::equal(items_of(objects), items_of(classes), {}, class_of);
}

Snapshot::Snapshot(const nb::list& objects, std::vector<Piece> pieces)
    : objects_(items_of(objects).begin(), items_of(objects).end()), pieces_(std::move(pieces)) {
  for (const auto& [address, count] : pieces_) {
    const auto* first = std::bit_cast<const char*>(address);
    bytes_.insert(bytes_.end(), first, first + count);
  }
}

bool Snapshot::holds(const nb::list& objects) const {
  constexpr size_t kAhead = 16;
  if (!std::ranges::equal(objects_, items_of(objects))) return false;
  const char* known = bytes_.data();
  for (size_t i = 0; i < pieces_.size(); ++i) {
    const auto [later, length] = pieces_[std::min(i + kAhead, pieces_.size() - 1)];
    for (const size_t offset : {size_t{0}, length / 2, length}) {
      impl::prefetch(std::bit_cast<const char*>(later + offset));
    }
    const auto [address, count] = pieces_[i];
    if (std::memcmp(std::bit_cast<const char*>(address), known, count) != 0) return false;
    known += count;
  }
  return true;
}

}  // namespace tilefold::python
