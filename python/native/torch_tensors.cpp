#include "torch_tensors.hpp"

#include <nanobind/stl/vector.h>

#include <array>
#include <utility>
#include <vector>

namespace tilefold::python {
namespace {

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

// The objects of the module `torch` that are used here, and names of attributes. It is never freed.
struct Torch {
  explicit Torch(nb::handle module) {
    tensor_class = nb::object(module.attr("Tensor")).release();
    plain_dispatch = nb::object(tensor_class.attr(dispatch)).release();
    const nb::object autograd = module.attr("autograd");
    forward_ad = nb::object(autograd.attr("forward_ad")).release();
    increment_version = nb::object(autograd.attr("graph").attr("increment_version")).release();
    is_grad_enabled = nb::object(module.attr("is_grad_enabled")).release();
    for (size_t i = 0; i < kTypes.size(); ++i) {
      dtypes[i] = nb::object(module.attr(kTypes[i].name)).release();
    }
  }

  nb::handle tensor_class, plain_dispatch, forward_ad, increment_version, is_grad_enabled;
  std::array<nb::handle, kTypes.size()> dtypes;

  nb::handle data_ptr = interned("data_ptr");
  nb::handle dispatch = interned("__torch_dispatch__");
  nb::handle dtype = interned("dtype");
  nb::handle element_size = interned("element_size");
  nb::handle is_cpu = interned("is_cpu");
  nb::handle is_neg = interned("is_neg");
  nb::handle nbytes = interned("nbytes");
  nb::handle shape = interned("shape");
  nb::handle storage = interned("untyped_storage");
  nb::handle storage_offset = interned("storage_offset");
  nb::handle stride = interned("stride");
};

// This is set when the first tensor is seen, which shows that PyTorch has been imported in full.
const Torch* torch = nullptr;

bool derives_from_tensor_base(const PyTypeObject* type) {
  for (; type != nullptr; type = type->tp_base) {
    if (std::string_view(type->tp_name) == "torch._C.TensorBase") return true;
  }
  return false;
}

int64_t integer_from(nb::handle object, nb::handle method) {
  return nb::cast<int64_t>(object.attr(method)());
}

std::optional<Type> element_type(nb::handle tensor) {
  const nb::object dtype = tensor.attr(torch->dtype);
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (dtype.is(torch->dtypes[i])) return kTypes[i].type;
  }
  return std::nullopt;
}

// A subclass with a dispatcher of its own decides what its elements are.
bool is_wrapper(nb::handle tensor) {
  return !tensor.type().is(torch->tensor_class) &&
         !nb::getattr(tensor.type(), torch->dispatch).is(torch->plain_dispatch);
}

struct Placed {
  void* data;
  int64_t offset_bytes;  // Of `data` in the storage.
  nb::tuple shape;
  nb::tuple strides;
};

// Finds where a tensor's elements lie. Returns nothing if its storage has no memory.
std::optional<Placed> placed(nb::handle tensor) {
  if (is_wrapper(tensor) || !is_on_cpu(tensor)) return std::nullopt;
  try {
    const int64_t address = integer_from(tensor, torch->data_ptr);
    int64_t offset = integer_from(tensor, torch->storage_offset);
    if (offset != 0) offset *= integer_from(tensor, torch->element_size);
    if (address == offset && nb::cast<int64_t>(tensor.attr("numel")()) > 0) return std::nullopt;
    return Placed{reinterpret_cast<void*>(address), offset,
                  nb::borrow<nb::tuple>(tensor.attr(torch->shape)),
                  nb::borrow<nb::tuple>(tensor.attr(torch->stride)())};
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_RuntimeError)) throw;
    return std::nullopt;  // It has no storage or no strides.
  }
}

bool fits(const Placed& place, nb::handle storage, int64_t bytes_each) {
  int64_t last = 0;
  for (size_t axis = 0; axis < place.shape.size(); ++axis) {
    const auto extent = nb::cast<int64_t>(place.shape[axis]);
    if (extent == 0) return true;
    last += (extent - 1) * nb::cast<int64_t>(place.strides[axis]);
  }
  return place.offset_bytes + (last + 1) * bytes_each <= integer_from(storage, torch->nbytes);
}

Dims to_dims(const nb::tuple& entries) {
  std::array<int64_t, TILEFOLD_MAX_RANK> values{};
  for (size_t i = 0; i < entries.size(); ++i) values.at(i) = nb::cast<int64_t>(entries[i]);
  return std::span<const int64_t>(values).first(entries.size());
}

}  // namespace

bool is_torch_tensor(nb::handle object) {
  if (torch != nullptr)
    return PyObject_TypeCheck(object.ptr(),
                              reinterpret_cast<PyTypeObject*>(torch->tensor_class.ptr())) != 0;
  if (!derives_from_tensor_base(Py_TYPE(object.ptr()))) return false;
  torch = new Torch(nb::module_::import_("torch"));
  return true;
}

bool is_on_cpu(nb::handle tensor) { return nb::cast<bool>(tensor.attr(torch->is_cpu)); }

bool is_negated(nb::handle tensor) { return nb::cast<bool>(tensor.attr(torch->is_neg)()); }

bool has_plain_memory(nb::handle tensor) {
  const std::optional<Placed> place = placed(tensor);
  return place &&
         fits(*place, tensor.attr(torch->storage)(), integer_from(tensor, torch->element_size));
}

std::optional<Imported> import_torch_tensor(nb::handle tensor) {
  const std::optional<Type> type = element_type(tensor);
  const std::optional<Placed> place = placed(tensor);
  if (!type || !place || is_negated(tensor)) return std::nullopt;
  const nb::object storage = tensor.attr(torch->storage)();
  const nb::dlpack::dtype dtype = to_dlpack(*type);
  if (!fits(*place, storage, dtype.bits / 8)) return std::nullopt;
  const auto shape = nb::cast<std::vector<size_t>>(place->shape);
  const auto strides = nb::cast<std::vector<int64_t>>(place->strides);
  return Imported{{place->data, shape.size(), shape.data(), storage, strides.data(), dtype,
                   nb::device::cpu::value},
                  type};
}

std::optional<Tensor> borrow_torch_tensor(nb::handle object) {
  if (!is_torch_tensor(object)) return std::nullopt;
  const std::optional<Type> type = element_type(object);
  const std::optional<Placed> place = placed(object);
  if (!type || !place || place->shape.size() > TILEFOLD_MAX_RANK || is_negated(object)) {
    return std::nullopt;
  }
  return Tensor({place->data, *type}, to_dims(place->shape), to_dims(place->strides));
}

Tensor new_torch_memory(nb::handle tensor, const Dims& shape, const Dims& strides) {
  void* const data = reinterpret_cast<void*>(integer_from(tensor, torch->data_ptr));
  return {{data, element_type(tensor).value_or(Type::f32)}, shape, strides};
}

bool has_derivative(nb::handle tensor) {
  if (!nb::cast<bool>(tensor.attr("is_leaf")) && nb::cast<bool>(torch->is_grad_enabled())) {
    return true;
  }
  return nb::cast<int>(torch->forward_ad.attr("_current_level")) >= 0 &&
         !torch->forward_ad.attr("unpack_dual")(tensor).attr("tangent").is_none();
}

void note_write(nb::handle tensor) { torch->increment_version(tensor); }

}  // namespace tilefold::python
