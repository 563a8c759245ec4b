#include "scales.hpp"

#include <cstring>
#include <stdexcept>
#include <type_traits>

namespace tilefold::python {
namespace {

bool is_number(nb::handle object) {
  return PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr());
}

template <class T>
T number_of(nb::handle object, const Views& views, const char* name) {
  constexpr bool kIsScale = std::is_same_v<T, float>;
  if (!is_number(object)) require_values(object, views.about(name));
  const auto but_got = [&] { return std::string(", but got ") + nb::repr(object).c_str(); };
  if (T number{}; (kIsScale || PyIndex_Check(object.ptr()) != 0) && nb::try_cast(object, number)) {
    return number;
  }
  if (!kIsScale && PyLong_Check(object.ptr())) {
    throw std::invalid_argument(views.about(name) + " must fit in 32 bits" + but_got());
  }
  const char* rule = kIsScale ? " takes a number" : " takes an integer";
  throw nb::type_error(
      (views.about(name) + rule + ", or one for each channel" + but_got()).c_str());
}

// Copies a dense vector of T without making a Python object for each value. For any other array,
// the result is empty.
template <class T>
std::vector<T> copy_of_dense(nb::handle object) {
  const std::optional<Imported> imported = import_array(object, false);
  if (!imported) return {};
  const nb::ndarray<nb::ro>& array = imported->array;
  if (array.dtype() != nb::dtype<T>() || array.device_type() != nb::device::cpu::value ||
      array.ndim() != 1 || array.size() < 2 || array.stride(0) != 1) {
    return {};
  }
  std::vector<T> values(array.size());
  std::memcpy(values.data(), array.data(), array.nbytes());
  return values;
}

template <class T>
std::vector<T> values_of(nb::handle object, const Views& views, const char* name) {
  if (object.is_none()) return {};
  nb::object plain = nb::borrow(object);
  if (!is_number(object) && nb::hasattr(object, "tolist")) {
    if (std::vector<T> values = copy_of_dense<T>(object); !values.empty()) return values;
    require_values(object, views.about(name));
    plain = object.attr("tolist")();
  }
  if (!nb::isinstance<nb::list>(plain) && !nb::isinstance<nb::tuple>(plain)) {
    return {number_of<T>(plain, views, name)};
  }
  std::vector<T> values;
  for (const nb::handle entry : plain) values.push_back(number_of<T>(entry, views, name));
  if (values.empty()) {
    throw std::invalid_argument(views.about(name) + " is empty; for none, pass None");
  }
  return values;
}

}  // namespace

Scales::Scales(const ScaleKeywords& keywords, const Views& views)
    : input_scale_(values_of<float>(keywords.input_scale, views, "input_scale")),
      input_zero_point_(values_of<int32_t>(keywords.input_zero_point, views, "input_zero_point")),
      weight_scale_(values_of<float>(keywords.weight_scale, views, "weight_scale")),
      output_scale_(values_of<float>(keywords.output_scale, views, "output_scale")),
      output_zero_point_(
          values_of<int32_t>(keywords.output_zero_point, views, "output_zero_point")) {}

Call Scales::call(Operands operands) const {
  return {.operands = operands,
          .input = {input_scale_, input_zero_point_},
          .weights = {weight_scale_},
          .output = {output_scale_, output_zero_point_}};
}

}  // namespace tilefold::python
