#include "arrays.hpp"

#include <cstdlib>
#include <memory>
#include <new>
#include <string>

namespace tilefold::python {
namespace {

constexpr size_t kAlignment = 64;

using Readable = nb::ndarray<const float, nb::device::cpu>;
using Writable = nb::ndarray<float, nb::device::cpu>;

// Never converts: a hidden copy would cost more than many a convolution, and lose precision.
template <class Array>
bool try_view(nb::handle object, Array& array) {
  return !object.is_none() && nb::try_cast(object, array, /*convert=*/false);
}

std::string about(const char* operation, const char* name) {
  return std::string(operation) + ": " + name;
}

// Says why `object` cannot be viewed as a Readable.
[[noreturn]] void refuse(nb::handle object, const char* operation, const char* name) {
  const nb::object dtype = nb::getattr(object, "dtype", nb::none());
  nb::ndarray<nb::ro> array;
  std::string reason;
  if (dtype.is_none()) {
    reason = std::string(" must be a NumPy or DLPack array of float32, but got ") +
             nb::inst_name(object).c_str();
  } else if (try_view(object, array) && array.device_type() != nb::device::cpu::value) {
    reason = " must be in the CPU's memory, but is on another device";
  } else if (const std::string type = nb::str(dtype).c_str(); !type.ends_with("float32")) {
    reason = " must be float32, but is " + type +
             "; convert it with .astype(numpy.float32), or .float() in PyTorch";
  } else {
    reason = " cannot be viewed as a strided array of whole floats in the CPU's memory; copy it";
  }
  throw nb::type_error((about(operation, name) + reason).c_str());
}

template <class View, class Array>
View view_of(const Array& array, const char* operation, const char* name) {
  if (array.ndim() > TILEFOLD_MAX_RANK) {
    throw std::invalid_argument(about(operation, name) + " has " + std::to_string(array.ndim()) +
                                " dimensions, but a tensor has at most " +
                                std::to_string(TILEFOLD_MAX_RANK));
  }
  if (reinterpret_cast<uintptr_t>(array.data()) % alignof(float) != 0) {
    throw std::invalid_argument(about(operation, name) +
                                " does not start on a multiple of 4 bytes; copy it");
  }
  return {array.data(), std::span(array.shape_ptr(), array.ndim()),
          std::span(array.stride_ptr(), array.ndim())};
}

// The array starts on a cache line.
Output allocate(const Dims& shape, Layout layout) {
  std::array<size_t, TILEFOLD_MAX_RANK> extents{};
  std::copy(shape.begin(), shape.end(), extents.begin());
  ptrdiff_t bytes = sizeof(float);
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) throw std::bad_alloc();
  }

  // Aligned by hand: glibc reuses a freed block for a plain request of the same size, but not for
  // an aligned one, and fresh pages are slow.
  size_t space = static_cast<size_t>(bytes) + kAlignment;
  void* start = ::operator new(space);
  const nb::capsule owner(start, [](void* block) noexcept { ::operator delete(block); });
  auto* data = static_cast<float*>(std::align(kAlignment, bytes, start, space));

  const Tensor tensor(data, shape, layout);
  nb::ndarray<nb::numpy, float> array(data, shape.size(), extents.data(), owner,
                                      tensor.strides().begin());
  return {array.cast(), tensor};
}

}  // namespace

ConstTensor Views::input(nb::handle object, const char* name) {
  Readable array;
  if (!try_view(object, array)) refuse(object, operation_, name);
  // PyTorch can negate a tensor by a flag, which DLPack drops.
  if (nb::hasattr(object, "is_neg") && nb::cast<bool>(object.attr("is_neg")())) {
    throw std::invalid_argument(about(operation_, name) +
                                " is negated lazily; call .resolve_neg() on it");
  }
  arrays_.emplace_back(array);
  return view_of<ConstTensor>(array, operation_, name);
}

std::optional<ConstTensor> Views::optional_input(nb::handle object, const char* name) {
  if (object.is_none()) return std::nullopt;
  return input(object, name);
}

Tensor Views::output(nb::handle object, const char* name) {
  Writable array;
  input(object, name);  // Throws for any other fault.
  if (!try_view(object, array)) {
    throw std::invalid_argument(about(operation_, name) + " must be writable, but is read-only");
  }
  arrays_.emplace_back(array);
  return view_of<Tensor>(array, operation_, name);
}

ConstTensor Views::operand(nb::handle object, const char* name) {
  double number = 0;
  // An array of one element would convert to a number too, whatever its type and shape.
  if (nb::hasattr(object, "__dlpack__") || !nb::try_cast(object, number)) {
    return input(object, name);
  }
  return {&numbers_.emplace_front(static_cast<float>(number)), Dims{}};
}

Output Views::result(nb::handle out, const Dims& shape, Layout layout) {
  return out.is_none() ? allocate(shape, layout) : Output{nb::borrow(out), output(out, "out")};
}

Layout layout_of(const ConstTensor& tensor) {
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
  nb::list extents;
  for (const int64_t extent : shape) extents.append(extent);
  return nb::tuple(extents);
}

}  // namespace tilefold::python
