#include "watch.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <string_view>

namespace tilefold::python {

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
    __builtin_prefetch(dict_at(i + 16));
    __builtin_prefetch(std::bit_cast<PyDictObject*>(dict_at(i + 8))->ma_keys);
    __builtin_prefetch(std::bit_cast<PyDictObject*>(dict_at(i + 8))->ma_values);
    if (!is_next(dict_at(i))) return false;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t place = 0; PyDict_Next(dict_at(i), &place, &key, &value) != 0;) {
      if (!is_next(key) || !is_next(value)) return false;
    }
  }
  return index == count;
}

bool entries_hold(const nb::list& entries) {
  for (const nb::handle entry : entries) {
    const auto part = [&](Py_ssize_t index) { return PyTuple_GET_ITEM(entry.ptr(), index); };
    PyObject* value = PyDict_GetItem(part(0), part(1));
    if ((value != nullptr ? value : Py_None) != part(2)) return false;
  }
  return true;
}

}  // namespace tilefold::python
