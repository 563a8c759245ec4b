#include "dlpack.hpp"

#include "torch_tensors.hpp"

namespace tilefold::python {
namespace {

using namespace nb::literals;
using View = std::optional<nb::ndarray<nb::ro>>;

PyTypeObject* numpy_array_class() {
  static PyObject* type = nullptr;  // An import in an initialiser could deadlock with the GIL.
  if (type == nullptr) type = nb::getattr(nb::module_::import_("numpy"), "ndarray").release().ptr();
  return reinterpret_cast<PyTypeObject*>(type);
}

bool is_plain_numpy(nb::handle object) { return Py_TYPE(object.ptr()) == numpy_array_class(); }

std::optional<Type> type_of(nb::dlpack::dtype dtype) {
  for (const NamedType& each : kTypes) {
    if (dtype == to_dlpack(each.type)) return each.type;
  }
  return std::nullopt;
}

template <class... Constraints>
View viewed(nb::handle object) {
  nb::ndarray<Constraints...> array;
  if (!nb::try_cast(object, array, /*convert=*/false)) return std::nullopt;
  return nb::ndarray<nb::ro>(array);
}

// Asks the buffer protocol whether an array is read-only. DLPack could not say so before version 1,
// and some immutable arrays still export the old form.
bool has_read_only_buffer(nb::handle object) {
  const nb::object buffer = nb::steal(PyMemoryView_FromObject(object.ptr()));
  PyErr_Clear();
  return buffer.is_valid() && PyMemoryView_GET_BUFFER(buffer.ptr())->readonly != 0;
}

View viewed_without_copy(nb::handle object) {
  try {
    return viewed<>(
        object.attr("__dlpack__")("max_version"_a = nb::make_tuple(1, 0), "copy"_a = false));
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_TypeError)) return viewed<>(object);  // It is older than the keywords.
    if (error.matches(PyExc_Exception)) return std::nullopt;
    throw;
  }
}

// Views an array's own memory. One that ignores DLPack's `copy=False` may still export a copy, so
// this exports it twice: two copies have different addresses.
View viewed_for_writing(nb::handle object) {
  if (is_plain_numpy(object) || !nb::hasattr(object, "__dlpack__")) return viewed<>(object);
  if (has_read_only_buffer(object)) return std::nullopt;
  const View first = viewed_without_copy(object);
  const View second = viewed_without_copy(object);
  const bool is_shared = first && second && (first->size() == 0 || first->data() == second->data());
  return is_shared ? first : std::nullopt;
}

// Whether it is a NumPy array of ml_dtypes' bfloat16, which NumPy cannot export.
bool is_numpy_bfloat16(nb::handle object) {
  const nb::object dtype = nb::getattr(object, "dtype", nb::none());
  const nb::object scalar = nb::getattr(dtype, "type", nb::none());
  return scalar.is_type() && nb::type_name(scalar).equal(nb::str("ml_dtypes.bfloat16")) &&
         nb::cast<bool>(dtype.attr("isnative"));
}

}  // namespace

std::optional<Imported> import_array(nb::handle object, bool writable) {
  if (object.is_none() || has_masked_elements(object)) return std::nullopt;
  if (is_torch_tensor(object)) return import_torch_tensor(object);
  const auto view = writable ? viewed_for_writing : viewed<nb::ro>;
  if (const View array = view(object)) return Imported{*array, type_of(array->dtype())};
  if (!is_numpy_bfloat16(object)) return std::nullopt;
  const View bits = view(object.attr("view")("u2"));
  return bits ? std::optional(Imported{*bits, Type::bf16}) : std::nullopt;
}

bool has_masked_elements(nb::handle object) {
  return !is_plain_numpy(object) && PyObject_TypeCheck(object.ptr(), numpy_array_class()) != 0 &&
         nb::cast<bool>(nb::module_::import_("numpy.ma").attr("is_masked")(object));
}

nb::dlpack::dtype to_dlpack(Type type) {
  using Code = nb::dlpack::dtype_code;
  switch (type) {
    case Type::bf16: return {static_cast<uint8_t>(Code::Bfloat), 16, 1};
    case Type::f16: return {static_cast<uint8_t>(Code::Float), 16, 1};
    case Type::s8: return nb::dtype<int8_t>();
    case Type::u8: return nb::dtype<uint8_t>();
    case Type::s32: return nb::dtype<int32_t>();
    default: return nb::dtype<float>();
  }
}

}  // namespace tilefold::python
