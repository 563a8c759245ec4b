// The library's view of a caller's tensor, and the checks of its size, type and overlap.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/type.hpp"

namespace tilefold::impl {

constexpr int kMaxRank = 5;

// A tensor's extents, in logical order. Entries from `rank` on are 0.
struct Shape {
  int rank = 0;
  std::array<int64_t, kMaxRank> extents{};

  int64_t operator[](int axis) const { return extents[axis]; }
  int64_t elements() const;  // At most kHuge.
  bool operator==(const Shape&) const = default;
};

std::string to_text(const Shape& shape);

// A view of elements that may be unaligned. Strides count elements.
struct Tensor {
  void* data = nullptr;
  Shape shape;
  std::array<int64_t, kMaxRank> strides{};
  Type type = Type::f32;
  int64_t block = 1;  // Channel c lies at c / block * strides[1] + c % block.

  // Makes an f32 tensor in row-major order, except that axis `innermost`, if given, is contiguous.
  static Tensor dense(void* data, const Shape& shape, int innermost = -1);

  // Whether the two are equal in all but the address of their data.
  bool is_like(const Tensor& other) const {
    return shape == other.shape && strides == other.strides && type == other.type &&
           block == other.block;
  }
  bool is_same_view(const Tensor& other) const { return data == other.data && is_like(other); }
};

// Refuses negative extents, and sizes or strides so large that offsets could overflow.
void validate_size(const Tensor& tensor, std::string_view name);

// These say whether two elements may share memory. They can wrongly say so of exotic interleavings,
// but never of slices of one dense tensor.
bool overlaps_itself(const Tensor& tensor);
bool overlap(const Tensor& a, const Tensor& b);

// Refuses a tensor that cannot be written, because its elements overlap.
void require_distinct_elements(const Tensor& tensor, std::string_view name);

// These refuse a tensor of integers, and one with blocked channels.
void require_real(const Tensor& tensor, std::string_view name);
void require_unblocked(const Tensor& tensor, std::string_view name);

// Zeroes the unused part of the last block of channels, as every operation does in its result.
void zero_channel_padding(const Tensor& tensor);

// Copies or converts between tensors of one shape. It is slow, and meant for data copied once.
void copy_elements(const Tensor& from, const Tensor& to);

}  // namespace tilefold::impl
