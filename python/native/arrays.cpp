#include "arrays.hpp"

#include <nanobind/stl/pair.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <stdexcept>

#include "huge_pages.hpp"
#include "torch_tensors.hpp"

namespace tilefold::python {
namespace {

constexpr size_t kAlignment = 64;

size_t element_bytes(Type type) { return to_dlpack(type).bits / 8; }
std::string name_of(Type type) { return std::ranges::find(kTypes, type, &NamedType::type)->name; }

std::string result_named(const Dims& shape, Type type) {
  return "a " + name_of(type) + " result of shape " + nb::str(to_tuple(shape)).c_str();
}

// Counts a result's bytes. `extents` are those of its memory, which differ from `shape` if blocked.
size_t checked_bytes(const auto& extents, const Dims& shape, Type type, const char* operation) {
  auto bytes = static_cast<ptrdiff_t>(element_bytes(type));
  for (const auto extent : extents) {
    if (extent == 0 || bytes <= PTRDIFF_MAX / static_cast<ptrdiff_t>(extent)) {
      bytes *= static_cast<ptrdiff_t>(extent);
      continue;
    }
    throw Error(TILEFOLD_OUT_OF_MEMORY, std::string(operation) + ": " + result_named(shape, type) +
                                            " would take more bytes than can be addressed");
  }
  return static_cast<size_t>(bytes);
}

nb::handle dtypes_module() {
  static PyObject* module = nullptr;  // An import in an initialiser could deadlock with the GIL.
  if (module == nullptr) module = nb::module_::import_("tilefold._dtypes").release().ptr();
  return module;
}

// What a `dtype` argument asks for: the type, and whether the result is a PyTorch tensor.
struct Kind {
  Type type;
  bool is_torch = false;
};

Kind kind_of(nb::handle dtype, Type otherwise, const char* operation) {
  if (dtype.is_none()) return {otherwise};
  const auto [type, is_torch] =
      nb::cast<std::pair<int32_t, bool>>(dtypes_module().attr("parse")(dtype, operation));
  return {static_cast<Type>(type), is_torch};
}

constexpr const char* kOnAnotherDevice = " must be in the CPU's memory, but is on another device";

// Throws an error that says why the library cannot read an object as an array.
[[noreturn]] void refuse(nb::handle object, const std::optional<Imported>& imported,
                         const std::string& subject) {
  require_values(object, subject);
  if (is_torch_tensor(object) && is_negated(object)) {
    throw std::invalid_argument(subject + " is negated lazily; call .resolve_neg() on it");
  }
  const nb::object dtype = nb::getattr(object, "dtype", nb::none());
  const std::string type = dtype.is_none() ? "of another type" : nb::str(dtype).c_str();
  std::string fault = " must be float32, bfloat16, float16, int8, uint8 or int32, but is " + type +
                      "; convert it with .astype(numpy.float32), or .float() in PyTorch";
  if (!imported && dtype.is_none()) {
    fault =
        std::string(" must be a NumPy or DLPack array, but got ") + nb::inst_name(object).c_str();
  } else if (imported && imported->array.device_type() != nb::device::cpu::value) {
    fault = kOnAnotherDevice;
  } else if (std::ranges::count(kTypes, type.substr(type.rfind('.') + 1), &NamedType::name) > 0) {
    fault = " cannot be viewed as a strided array of whole elements in the CPU's memory; copy it";
  }
  throw nb::type_error((subject + fault).c_str());
}

// Checks the array of a Blocked, whose last axis is the block of channels.
void require_blocks(const nb::ndarray<nb::ro>& array, int64_t channels) {
  const size_t last = array.ndim() - 1;
  const int64_t block = array.ndim() >= 3 ? array.shape_ptr()[last] : 0;
  if ((block != 8 && block != 16) || (array.size() > 0 && array.stride(last) != 1)) {
    throw std::invalid_argument(
        "Blocked: the array must be (N, blocks, *spatial, 8 or 16), with its last axis contiguous");
  }
  const int64_t most = array.shape_ptr()[1] * block;
  const int64_t least = std::max<int64_t>(most - block + 1, 0);
  if (channels < least || channels > most) {
    throw std::invalid_argument("Blocked: channels is " + std::to_string(channels) +
                                ", but the array's blocks hold " + std::to_string(least) + " to " +
                                std::to_string(most));
  }
}

// Makes an uninitialised array that starts on a cache line.
Output allocate(const Dims& shape, Layout layout, Kind kind, const char* operation) {
  const bool is_blocked = layout == Layout::blocked8 || layout == Layout::blocked16;
  const Dims tensor_strides = Tensor(nullptr, shape, layout).strides();
  std::array<size_t, TILEFOLD_MAX_RANK + 1> extents{};
  std::array<int64_t, TILEFOLD_MAX_RANK + 1> strides{};
  std::copy(shape.begin(), shape.end(), extents.begin());
  std::copy(tensor_strides.begin(), tensor_strides.end(), strides.begin());
  size_t rank = shape.size();
  if (is_blocked) {
    const auto block = static_cast<size_t>(layout);
    extents[1] = (extents[1] + block - 1) / block;
    extents[rank] = block;
    strides[rank++] = 1;
  }
  const size_t bytes = checked_bytes(std::span(extents).first(rank), shape, kind.type, operation);

  // It is aligned by hand, because glibc reuses a freed block for a plain request of the same size
  // but not for an aligned one, and fresh pages are slow.
  size_t space = bytes + kAlignment;
  void* start = ::operator new(space, std::nothrow);
  if (start == nullptr) {
    throw Error(TILEFOLD_OUT_OF_MEMORY, std::string(operation) + ": out of memory for " +
                                            result_named(shape, kind.type) + ", which takes " +
                                            std::to_string(bytes) + " bytes");
  }
  const nb::capsule owner(start, [](void* block) noexcept { ::operator delete(block); });
  void* data = std::align(kAlignment, bytes, start, space);

  const auto wrapped = [&]<class Framework>(Framework /*framework*/, nb::dlpack::dtype dtype) {
    return nb::ndarray<Framework>(data, rank, extents.data(), owner, strides.data(), dtype).cast();
  };
  nb::object array;
  if (kind.is_torch) {
    array = wrapped(nb::pytorch{}, to_dlpack(kind.type));
  } else if (kind.type == Type::bf16) {
    array =
        dtypes_module().attr("as_bfloat16")(wrapped(nb::numpy{}, nb::dtype<uint16_t>()), operation);
  } else {
    array = wrapped(nb::numpy{}, to_dlpack(kind.type));
  }
  return {is_blocked ? nb::cast(Blocked{array, shape[1]}) : array,
          Tensor({data, kind.type}, shape, layout)};
}

}  // namespace

Blocked Blocked::checked(nb::handle array, std::optional<int64_t> channels) {
  const std::optional<Imported> imported = import_array(array, false);
  if (!imported) refuse(array, imported, "Blocked: array");
  const nb::ndarray<nb::ro>& view = imported->array;
  const size_t all = view.ndim() >= 3 ? view.shape(1) * view.shape(view.ndim() - 1) : 0;
  Blocked blocked{nb::borrow(array), channels.value_or(all)};
  require_blocks(view, blocked.channels);
  return blocked;
}

Imported Views::imported(nb::handle object, const char* name, bool writable) {
  const std::optional<Imported> found = import_array(object, writable);
  if (!found && writable) {
    imported(object, name, false);  // Throws for any other fault.
    throw std::invalid_argument(
        about(name) + " must be writable, but is read-only or exports only a copy of itself");
  }
  if (!found || !found->type || found->array.device_type() != nb::device::cpu::value) {
    refuse(object, found, about(name));
  }
  if (writable && is_torch_tensor(object)) {
    if (has_derivative(object)) {
      throw std::invalid_argument(
          about(name) +
          " has a derivative in autograd, which a write would make wrong; pass another tensor");
    }
    torch_outputs_.push_back(nb::borrow(object));
  }
  return *found;
}

void Views::note_writes() const {
  for (const nb::object& tensor : torch_outputs_) note_write(tensor);
}

Tensor Views::view(nb::handle object, const char* name, bool writable) {
  const Blocked* blocked =
      nb::isinstance<Blocked>(object) ? nb::cast<const Blocked*>(object) : nullptr;
  const auto [array, known_type] =
      imported(blocked != nullptr ? nb::handle(blocked->array) : object, name, writable);
  const Type type = known_type.value_or(Type::f32);
  arrays_.push_back(array);
  if (blocked != nullptr) require_blocks(array, blocked->channels);  // It may have been reshaped.
  const size_t rank = array.ndim() - (blocked != nullptr ? 1 : 0);
  if (rank > TILEFOLD_MAX_RANK) {
    throw std::invalid_argument(about(name) + " has " + std::to_string(rank) +
                                " dimensions, but a tensor has at most " +
                                std::to_string(TILEFOLD_MAX_RANK));
  }
  std::array<int64_t, TILEFOLD_MAX_RANK> shape{};
  std::copy_n(array.shape_ptr(), rank, shape.begin());
  if (blocked != nullptr) shape[1] = blocked->channels;
  return {{const_cast<void*>(array.data()), type},
          std::span<const int64_t>(shape).first(rank),
          std::span(array.stride_ptr(), rank),
          blocked != nullptr ? array.shape_ptr()[rank] : 1};
}

std::optional<ConstTensor> Views::optional_input(nb::handle object, const char* name) {
  if (object.is_none()) return std::nullopt;
  return input(object, name);
}

ConstTensor Views::operand(nb::handle object, const char* name) {
  double number = 0;
  // An array of one element would convert to a number too, whatever its type and shape.
  if (nb::hasattr(object, "__dlpack__") || !nb::try_cast(object, number)) {
    return input(object, name);
  }
  return {&numbers_.emplace_front(static_cast<float>(number)), Dims{}};
}

std::vector<ConstTensor> Views::operands(nb::handle objects) {
  // A bare array is a sequence too, and its images would pass for operands.
  if (!nb::isinstance<nb::tuple>(objects) && !nb::isinstance<nb::list>(objects)) {
    const std::string message = about("operands") + " must be a list or a tuple, but got ";
    throw nb::type_error((message + nb::inst_name(objects).c_str()).c_str());
  }
  std::vector<ConstTensor> tensors;
  for (const nb::handle object : objects) tensors.push_back(operand(object, "an operand"));
  return tensors;
}

Output Views::result(Destination destination, const Form& form) {
  if (destination.out.is_none()) {
    return allocate(form.shape, form.layout, kind_of(destination.dtype, form.type, operation_),
                    operation_);
  }
  return {nb::borrow(destination.out), planned_result(destination, form)};
}

Tensor Views::planned_result(Destination destination, const Form& form) {
  const auto [out, dtype] = destination;
  const auto& [shape, layout, type] = form;
  if (out.is_none()) return {{nullptr, kind_of(dtype, type, operation_).type}, shape, layout};
  const Tensor tensor = output(out, "out");
  if (const Type asked = kind_of(dtype, tensor.type(), operation_).type; asked != tensor.type()) {
    const std::string message = " is " + name_of(asked) + ", but out is " + name_of(tensor.type());
    throw nb::type_error((about("dtype") + message).c_str());
  }
  return tensor;
}

ConstTensor Views::torch_input(nb::handle tensor, const char* name) {
  if (const std::optional<Tensor> borrowed = borrow_torch_tensor(tensor)) return *borrowed;
  return input(tensor, name);
}

Output Views::torch_result(nb::handle like, const Dims& shape, const Dims& strides) {
  static const nb::handle method = PyUnicode_InternFromString("new_empty_strided");
  const nb::object array = like.attr(method)(to_tuple(shape), to_tuple(strides));
  const Tensor tensor = new_torch_memory(array, shape, strides);
  prefer_huge_pages(reinterpret_cast<uintptr_t>(tensor.c_tensor()->data),
                    shape.product() * element_bytes(tensor.type()));
  return {array, tensor};
}

void require_values(nb::handle object, const std::string& subject) {
  if (has_masked_elements(object)) {
    throw std::invalid_argument(
        subject +
        " has masked elements, which Tilefold cannot leave out; choose their value with .filled()");
  }
  if (!is_torch_tensor(object) || has_plain_memory(object)) return;
  const std::string fault = is_on_cpu(object)
                                ? std::string(" must have strided memory of its own, but this ") +
                                      nb::inst_name(object).c_str() +
                                      " has none: it is a wrapper, fake, sparse, nested or zero "
                                      "tensor, or its storage was freed"
                                : kOnAnotherDevice;
  throw nb::type_error((subject + fault).c_str());
}

Layout layout_of(const ConstTensor& tensor) {
  if (const int64_t block = tensor.c_tensor()->block; block > 1) return static_cast<Layout>(block);
  const Dims shape = tensor.shape();
  const Dims strides = tensor.strides();
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    // The stride of an axis that has one element, or is broadcast, says nothing.
    const bool telling = shape[1] > 1 && shape[axis] > 1 && strides[axis] != 0;
    if (telling && std::abs(strides[axis]) < std::abs(strides[1])) return Layout::channels_first;
  }
  return Layout::channels_last;
}

nb::tuple to_tuple(const Dims& shape) {
  auto extents = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(shape.size())));
  if (!extents.is_valid()) nb::raise_python_error();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    PyTuple_SET_ITEM(extents.ptr(), axis, nb::int_(shape[axis]).release().ptr());
  }
  return extents;
}

}  // namespace tilefold::python
