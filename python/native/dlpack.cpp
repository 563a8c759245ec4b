#include "dlpack.hpp"

#include <array>

namespace tilefold::python {
namespace {

// The starts of DLPack 1's DLManagedTensorVersioned and DLPackExchangeAPI.
struct ManagedTensor {
  std::array<uint32_t, 2> version;
  void* context;
  void (*deleter)(ManagedTensor*);
};

struct ExchangeApi {
  std::array<uint32_t, 2> version;
  void* older;
  void* allocate;
  int (*export_tensor)(void* object, ManagedTensor** tensor);
};

constexpr const char* kCapsuleName = "dltensor_versioned";

// Whoever takes the tensor renames its capsule.
void delete_unless_taken(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName) == 0) return;
  auto* tensor = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

// A capsule from DLPack's C interface, or else the object itself. PyTorch's __dlpack__ is written
// in Python, and takes longer than a small layer.
nb::object exchanged(nb::handle object) {
  static const nb::handle name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(object, name, nb::none());
  if (capsule.is_none()) return nb::borrow(object);
  const auto* api =
      static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  ManagedTensor* tensor = nullptr;
  if (api == nullptr || api->version[0] != 1 || api->export_tensor(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return nb::borrow(object);
  }
  PyObject* result = PyCapsule_New(tensor, kCapsuleName, delete_unless_taken);
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

template <class... Constraints>
std::optional<nb::ndarray<nb::ro>> viewed(nb::handle object) {
  nb::ndarray<Constraints...> array;
  if (!nb::try_cast(object, array, /*convert=*/false)) return std::nullopt;
  return nb::ndarray<nb::ro>(array);
}

// That of ml_dtypes, which NumPy cannot export.
bool is_numpy_bfloat16(nb::handle object) {
  const nb::object dtype = nb::getattr(object, "dtype", nb::none());
  const nb::object scalar = nb::getattr(dtype, "type", nb::none());
  return scalar.is_type() && nb::type_name(scalar).equal(nb::str("ml_dtypes.bfloat16")) &&
         nb::cast<bool>(dtype.attr("isnative"));
}

}  // namespace

std::optional<Imported> import_array(nb::handle object, bool writable) {
  if (object.is_none()) return std::nullopt;
  const auto view = writable ? viewed<> : viewed<nb::ro>;
  if (const auto array = view(exchanged(object))) {
    for (const Type type : {Type::f32, Type::bf16, Type::f16, Type::s8, Type::u8, Type::s32}) {
      if (array->dtype() == to_dlpack(type)) return Imported{*array, type};
    }
    return Imported{*array, std::nullopt};
  }
  if (!is_numpy_bfloat16(object)) return std::nullopt;
  const auto bits = view(object.attr("view")("u2"));
  return bits ? std::optional(Imported{*bits, Type::bf16}) : std::nullopt;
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
