#include "watch.hpp"

#include <cstring>

namespace tilefold::python {
namespace {

uintptr_t address_of(nb::handle tensor) {
  static const nb::handle name = PyUnicode_InternFromString("data_ptr");
  return nb::cast<uintptr_t>(tensor.attr(name)());
}

int64_t version_of(nb::handle tensor) {
  static const nb::handle name = PyUnicode_InternFromString("_version");
  return nb::cast<int64_t>(tensor.attr(name));
}

}  // namespace

Watch::Watch(const nb::list& tensors) {
  for (const nb::handle tensor : tensors) {
    State state{tensor.attr("detach")(), address_of(tensor)};
    if (!nb::cast<bool>(tensor.attr("is_inference")())) state.version = version_of(tensor);
    const std::optional<Imported> imported = import_array(state.alias, false);
    if (imported && imported->type && imported->array.size() > 0) {
      const nb::ndarray<nb::ro>& array = imported->array;
      state.element_bytes = array.itemsize();
      for (int64_t sample = 0; sample < kSamples; ++sample) {  // Along the diagonal.
        int64_t offset = 0;
        for (size_t axis = 0; axis < array.ndim(); ++axis) {
          offset += (array.shape_ptr()[axis] - 1) * sample / (kSamples - 1) * array.stride(axis);
        }
        state.places[sample] = static_cast<const std::byte*>(array.data()) +
                               offset * static_cast<int64_t>(array.itemsize());
      }
      state.values = state.samples();
    }
    states_.push_back(std::move(state));
  }
}

Watch::Values Watch::State::samples() const {
  Values now{};
  for (size_t i = 0; i < now.size() && element_bytes > 0; ++i) {
    std::memcpy(&now[i], places[i], element_bytes);
  }
  return now;
}

bool Watch::matches(const nb::list& tensors) const {
  if (tensors.size() != states_.size()) return false;
  for (size_t i = 0; i < states_.size(); ++i) {
    const State& state = states_[i];
    for (const std::byte* place : state.places) __builtin_prefetch(place);
    const nb::object tensor = tensors[i];
    // The address first: memory that has been moved or resized must not be read.
    if (address_of(tensor) != state.address ||
        (state.version && version_of(tensor) != *state.version) ||
        state.samples() != state.values) {
      return false;
    }
  }
  return true;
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
