#include "watch.hpp"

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
  for (const nb::handle dict : dicts) {
    if (!is_next(dict.ptr())) return false;
    PyObject* value = nullptr;
    for (Py_ssize_t place = 0; PyDict_Next(dict.ptr(), &place, nullptr, &value) != 0;) {
      if (!is_next(value)) return false;
    }
  }
  return index == count;
}

}  // namespace tilefold::python
