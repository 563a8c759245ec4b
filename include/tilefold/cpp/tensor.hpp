// Shapes, types and views. Include tilefold/tilefold.hpp, not this file.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

#include "tilefold/cpp/library.hpp"

namespace tilefold {

/// A shape or its strides, held without allocating.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  template <std::convertible_to<std::span<const int64_t>> Range>
  Dims(const Range& values) : Dims(std::span<const int64_t>(values)) {}
  Dims(std::span<const int64_t> values) : size_(values.size()) {
    if (size_ > values_.size()) {
      throw Error(TILEFOLD_INVALID_ARGUMENT, "a tensor has at most " +
                                                 std::to_string(values_.size()) +
                                                 " dimensions, but got " + std::to_string(size_));
    }
    std::copy(values.begin(), values.end(), values_.begin());
  }

  size_t size() const { return size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  int64_t operator[](size_t axis) const { return values_[axis]; }
  bool operator==(const Dims&) const = default;

  /// The number of elements in a tensor of this shape.
  size_t product() const {
    size_t count = 1;
    for (const int64_t extent : *this) count *= static_cast<size_t>(extent);
    return count;
  }

 private:
  std::array<int64_t, TILEFOLD_MAX_RANK> values_{};
  size_t size_ = 0;
};

enum class Layout {
  channels_first = TILEFOLD_CHANNELS_FIRST,
  channels_last = TILEFOLD_CHANNELS_LAST,
  blocked8 = TILEFOLD_BLOCKED_8,
  blocked16 = TILEFOLD_BLOCKED_16
};

enum class Type {
  f32 = TILEFOLD_F32,
  bf16 = TILEFOLD_BF16,
  f16 = TILEFOLD_F16,
  s8 = TILEFOLD_S8,
  u8 = TILEFOLD_U8,
  s32 = TILEFOLD_S32
};

/// Storage for the 16-bit types. `reorder` converts to and from them.
struct Bf16 {
  uint16_t bits;
};
struct F16 {
  uint16_t bits;
};

namespace detail {

constexpr Type type_of(const float* /*data*/) { return Type::f32; }
constexpr Type type_of(const Bf16* /*data*/) { return Type::bf16; }
constexpr Type type_of(const F16* /*data*/) { return Type::f16; }
constexpr Type type_of(const int8_t* /*data*/) { return Type::s8; }
constexpr Type type_of(const uint8_t* /*data*/) { return Type::u8; }
constexpr Type type_of(const int32_t* /*data*/) { return Type::s32; }

// A tensor's first argument: a pointer to one of those types, or {any pointer, its Type}.
template <class Void>
struct Elements {
  template <class T>
  requires std::convertible_to<T*, Void*> Elements(T* pointer)
      : Elements(pointer, type_of(pointer)) {}
  Elements(std::nullptr_t) : Elements(nullptr, Type::f32) {}
  Elements(Void* pointer, Type its_type) : data(pointer), type(its_type) {}

  Void* data;
  Type type;
};

}  // namespace detail

/// A view of memory that is only read. The shape is (N, C, spatial...) whatever the layout.
class ConstTensor {
 public:
  ConstTensor(detail::Elements<const void> elements, const Dims& shape,
              Layout layout = Layout::channels_first)
      : view_(tilefold_tensor_init(elements.data, static_cast<int32_t>(elements.type),
                                   static_cast<int32_t>(shape.size()), shape.begin(),
                                   static_cast<int32_t>(layout))) {}

  /// Strides count elements. For `block`, see tilefold_tensor.
  ConstTensor(detail::Elements<const void> elements, const Dims& shape, const Dims& strides,
              int64_t block = 1)
      : ConstTensor(elements, shape) {
    if (strides.size() != shape.size()) {
      throw Error(TILEFOLD_INVALID_ARGUMENT, "a tensor of " + std::to_string(shape.size()) +
                                                 " dimensions needs as many strides, but got " +
                                                 std::to_string(strides.size()));
    }
    std::copy(strides.begin(), strides.end(), std::begin(view_.strides));
    view_.block = block;
  }

  Type type() const { return static_cast<Type>(view_.type); }
  Dims shape() const { return std::span(view_.shape).first(static_cast<size_t>(view_.rank)); }
  Dims strides() const { return std::span(view_.strides).first(static_cast<size_t>(view_.rank)); }
  const tilefold_tensor* c_tensor() const { return &view_; }

 private:
  tilefold_tensor view_;
};

/// A view of memory that may be written.
class Tensor : public ConstTensor {
 public:
  Tensor(detail::Elements<void> elements, const Dims& shape, Layout layout = Layout::channels_first)
      : ConstTensor({elements.data, elements.type}, shape, layout) {}
  Tensor(detail::Elements<void> elements, const Dims& shape, const Dims& strides, int64_t block = 1)
      : ConstTensor({elements.data, elements.type}, shape, strides, block) {}
};

namespace detail {

template <class View>
const tilefold_tensor* c_tensor(const std::optional<View>& tensor) {
  return tensor ? tensor->c_tensor() : nullptr;
}

}  // namespace detail

}  // namespace tilefold
