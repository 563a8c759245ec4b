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
  void* import_tensor;
  int (*describe_tensor)(void* object, nb::dlpack::dltensor* tensor);  // May be null.
};

constexpr const char* kCapsuleName = "dltensor_versioned";

// Whoever takes the tensor renames its capsule.
void delete_unless_taken(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName) == 0) return;
  auto* tensor = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

const ExchangeApi* exchange_api(nb::handle object) {
  static const nb::handle name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  constexpr const char* kApiName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(object, name, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kApiName) == 0) return nullptr;
  const auto* api = static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kApiName));
  return api->version[0] == 1 ? api : nullptr;
}

std::optional<Type> type_of(nb::dlpack::dtype dtype) {
  for (const Type type : {Type::f32, Type::bf16, Type::f16, Type::s8, Type::u8, Type::s32}) {
    if (dtype == to_dlpack(type)) return type;
  }
  return std::nullopt;
}

// A capsule from DLPack's C interface, or else the object itself. PyTorch's __dlpack__ is written
// in Python, and takes longer than a small layer.
nb::object exchanged(nb::handle object) {
  const ExchangeApi* api = exchange_api(object);
  ManagedTensor* tensor = nullptr;
  if (api == nullptr || api->export_tensor(object.ptr(), &tensor) != 0) {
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
  if (const auto array = view(exchanged(object))) return Imported{*array, type_of(array->dtype())};
  if (!is_numpy_bfloat16(object)) return std::nullopt;
  const auto bits = view(object.attr("view")("u2"));
  return bits ? std::optional(Imported{*bits, Type::bf16}) : std::nullopt;
}

std::optional<Tensor> borrow_array(nb::handle object) {
  const ExchangeApi* api = exchange_api(object);
  nb::dlpack::dltensor array;
  if (api == nullptr || api->describe_tensor == nullptr ||
      api->describe_tensor(object.ptr(), &array) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<Type> type = type_of(array.dtype);
  void* const data = static_cast<std::byte*>(array.data) + array.byte_offset;
  if (!type || array.device.device_type != nb::device::cpu::value ||
      array.ndim > TILEFOLD_MAX_RANK) {
    return std::nullopt;
  }
  const auto rank = static_cast<size_t>(array.ndim);
  return Tensor({data, *type}, std::span(array.shape, rank), std::span(array.strides, rank));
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
