#include "base/tensor.hpp"

#include <cstdlib>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/error.hpp"

namespace tilefold::impl {
namespace {

// The addresses that a tensor covers, leaving out axes that move by a multiple of `period` bytes.
Range footprint(const Tensor& tensor, int64_t period = 0) {
  const auto start = static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.data));
  Range bytes{start, start + kFloatBytes};
  for (int axis = 0; axis < tensor.shape.rank; ++axis) {
    const int64_t step = tensor.strides[axis] * kFloatBytes;
    if (period != 0 && step % period == 0) continue;
    (step < 0 ? bytes.begin : bytes.end) += step * (tensor.shape[axis] - 1);
  }
  return bytes;
}

bool disjoint_modulo(const Tensor& a, const Tensor& b, int64_t period) {
  const Range first = footprint(a, period);
  const Range second = footprint(b, period);
  const int64_t gap = ((second.begin - first.begin) % period + period) % period;
  return gap >= first.size() && gap + second.size() <= period;
}

void copy_axis(const Tensor& from, const Tensor& to, int axis, const float* source, float* target) {
  const bool innermost = axis == from.shape.rank - 1;
  for (int64_t i = 0; i < from.shape[axis]; ++i) {
    const void* next_source = source + i * from.strides[axis];
    void* next_target = target + i * to.strides[axis];
    if (innermost) {
      std::memcpy(next_target, next_source, sizeof(float));
    } else {
      copy_axis(from, to, axis + 1, static_cast<const float*>(next_source),
                static_cast<float*>(next_target));
    }
  }
}

}  // namespace

int64_t Shape::elements() const {
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count = capped_product(count, extents[axis]);
  return count;
}

std::string to_text(const Shape& shape) {
  std::string text = "(";
  for (int axis = 0; axis < shape.rank; ++axis) text += concat(axis > 0 ? ", " : "", shape[axis]);
  return text + ")";
}

Tensor Tensor::dense(float* data, const Shape& shape, int innermost) {
  Tensor tensor{.shape = shape};
  tensor.data = data;
  int64_t stride = 1;
  const auto place = [&](int axis) {
    tensor.strides[axis] = stride;
    stride = capped_product(stride, shape[axis]);
  };
  if (innermost >= 0) place(innermost);
  for (int axis = shape.rank - 1; axis >= 0; --axis) {
    if (axis != innermost) place(axis);
  }
  return tensor;
}

void validate_size(const Tensor& tensor, std::string_view name) {
  for (int axis = 0; axis < tensor.shape.rank; ++axis) {
    const int64_t extent = tensor.shape[axis];
    const int64_t stride = tensor.strides[axis];
    if (extent < 0 || extent >= kHuge) {
      refuse(name, " has shape ", tensor.shape, ", but extents must lie in [0, 2^50)");
    }
    if (stride <= -kHuge || stride >= kHuge || capped_product(std::abs(stride), extent) == kHuge) {
      refuse(name, " has stride ", stride, " on axis ", axis, " of shape ", tensor.shape,
             ", but an axis must span fewer than 2^50 elements");
    }
  }
  if (tensor.shape.elements() == kHuge) {
    refuse(name, " has shape ", tensor.shape, ", but a tensor must have fewer than 2^50 elements");
  }
}

bool overlaps_itself(const Tensor& tensor) {
  // Each axis must step over all that the axes with smaller steps reach.
  for (int axis = 0; axis < tensor.shape.rank; ++axis) {
    if (tensor.shape[axis] <= 1) continue;
    const int64_t step = std::abs(tensor.strides[axis]);
    int64_t reach = 0;
    for (int other = 0; other < tensor.shape.rank; ++other) {
      const int64_t other_step = std::abs(tensor.strides[other]);
      if (other != axis && other_step <= step) reach += other_step * (tensor.shape[other] - 1);
    }
    if (reach >= step) return true;
  }
  return false;
}

void require_distinct_elements(const Tensor& tensor, std::string_view name) {
  if (tensor.shape.elements() > 0 && overlaps_itself(tensor)) {
    refuse(name, " has shape ", tensor.shape, " and strides ",
           Shape{tensor.shape.rank, tensor.strides}, ", but its elements must not overlap");
  }
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.shape.elements() == 0 || b.shape.elements() == 0) return false;
  const Range first = footprint(a);
  const Range second = footprint(b);
  if (first.end <= second.begin || second.end <= first.begin) return false;
  // Slices of one tensor interleave, but keep apart within each step of some outer axis.
  for (const Tensor* tensor : {&a, &b}) {
    for (const int64_t stride : tensor->strides) {
      if (stride != 0 && disjoint_modulo(a, b, std::abs(stride) * kFloatBytes)) return false;
    }
  }
  return true;
}

void copy_elements(const Tensor& from, const Tensor& to) {
  if (from.shape.rank == 0) {
    std::memcpy(static_cast<void*>(to.data), static_cast<const void*>(from.data), sizeof(float));
  } else {
    copy_axis(from, to, 0, from.data, to.data);
  }
}

}  // namespace tilefold::impl
