#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace tilefold::impl {

constexpr int kMaxRank = 5;

// Entries from `rank` on are 0.
struct Shape {
  int rank = 0;
  std::array<int64_t, kMaxRank> extents{};

  int64_t operator[](int axis) const { return extents[axis]; }
  int64_t elements() const;  // At most kHuge.
  bool operator==(const Shape&) const = default;
};

std::string to_text(const Shape& shape);

// A view of f32 values that may be unaligned. Strides count elements.
struct Tensor {
  float* data = nullptr;
  Shape shape;
  std::array<int64_t, kMaxRank> strides{};

  // In row-major order, except that axis `innermost`, if there is one, is contiguous.
  static Tensor dense(float* data, const Shape& shape, int innermost = -1);
};

// Refuses negative extents, and sizes or strides so large that offsets could overflow.
void validate_size(const Tensor& tensor, std::string_view name);

// Both may answer true for exotic interleavings, but not for slices of one dense tensor.
bool overlaps_itself(const Tensor& tensor);
bool overlap(const Tensor& a, const Tensor& b);

// Refuses a tensor that cannot be written.
void require_distinct_elements(const Tensor& tensor, std::string_view name);

// An element-by-element copy between tensors of one shape, for data that is copied once.
void copy_elements(const Tensor& from, const Tensor& to);

}  // namespace tilefold::impl
