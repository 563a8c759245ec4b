#include "base/tensor.hpp"

#include <cstdlib>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/error.hpp"

namespace tilefold::impl {
namespace {

struct Dimension {
  int64_t extent = 1;
  int64_t stride = 0;
};

// Lists a tensor's axes. A block of channels counts as one more, with its padding included.
std::array<Dimension, kMaxRank + 1> dimensions_of(const Tensor& tensor) {
  std::array<Dimension, kMaxRank + 1> dimensions;
  for (int axis = 0; axis < tensor.shape.rank; ++axis) {
    dimensions[axis] = {ceil_div(tensor.shape[axis], axis == 1 ? tensor.block : 1),
                        tensor.strides[axis]};
  }
  dimensions.back() = {tensor.block, 1};
  return dimensions;
}

// Gives the addresses that a tensor covers, without axes that move by a multiple of `period` bytes.
Range footprint(const Tensor& tensor, int64_t period = 0) {
  const auto start = static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.data));
  Range bytes{start, start + size_of(tensor.type)};
  for (const auto& [extent, stride] : dimensions_of(tensor)) {
    const int64_t step = stride * size_of(tensor.type);
    if (period != 0 && step % period == 0) continue;
    (step < 0 ? bytes.begin : bytes.end) += step * (extent - 1);
  }
  return bytes;
}

bool disjoint_modulo(const Tensor& a, const Tensor& b, int64_t period) {
  const Range first = footprint(a, period);
  const Range second = footprint(b, period);
  const int64_t gap = ((second.begin - first.begin) % period + period) % period;
  return gap >= first.size() && gap + second.size() <= period;
}

int64_t bytes_along(const Tensor& tensor, int axis, int64_t index) {
  const int64_t blocks = axis == 1 ? quotient(index, tensor.block) : index;
  const int64_t rest = axis == 1 ? index - blocks * tensor.block : 0;
  return (blocks * tensor.strides[axis] + rest) * size_of(tensor.type);
}

void copy_element(const Tensor& from, const Tensor& to, const void* source, void* target) {
  if (from.type == Type::f32 && to.type == Type::f32) {
    std::memcpy(target, source, sizeof(float));
  } else {
    write_value(target, to.type, read_value(source, from.type));
  }
}

void copy_axis(const Tensor& from, const Tensor& to, int axis, const void* source, void* target) {
  const bool innermost = axis == from.shape.rank - 1;
  for (int64_t i = 0; i < from.shape[axis]; ++i) {
    const void* next_source = moved(source, bytes_along(from, axis, i));
    void* next_target = moved(target, bytes_along(to, axis, i));
    if (innermost) {
      copy_element(from, to, next_source, next_target);
    } else {
      copy_axis(from, to, axis + 1, next_source, next_target);
    }
  }
}

void zero_axis(const Tensor& tensor, int axis, void* start, int64_t bytes) {
  if (axis == tensor.shape.rank) {
    std::memset(start, 0, bytes);
    return;
  }
  for (int64_t i = 0; i < (axis == 1 ? 1 : tensor.shape[axis]); ++i) {
    zero_axis(tensor, axis + 1, moved(start, bytes_along(tensor, axis, i)), bytes);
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

Tensor Tensor::dense(void* data, const Shape& shape, int innermost) {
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
  const auto dimensions = dimensions_of(tensor);
  for (const Dimension& axis : dimensions) {
    if (axis.extent <= 1) continue;
    const int64_t step = std::abs(axis.stride);
    int64_t reach = 0;
    for (const Dimension& other : dimensions) {
      const int64_t other_step = std::abs(other.stride);
      if (&other != &axis && other_step <= step) reach += other_step * (other.extent - 1);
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
      if (stride != 0 && disjoint_modulo(a, b, std::abs(stride) * size_of(tensor->type))) {
        return false;
      }
    }
  }
  return true;
}

void require_real(const Tensor& tensor, std::string_view name) {
  if (is_integer(tensor.type)) {
    refuse(name, " has type ", tensor.type, ", but it must be f32, bf16 or f16");
  }
}

void require_unblocked(const Tensor& tensor, std::string_view name) {
  if (tensor.block != 1) {
    refuse(name, " has blocks of ", tensor.block, " channels, but only activations may be blocked");
  }
}

void zero_channel_padding(const Tensor& tensor) {
  if (tensor.block == 1 || tensor.shape.elements() == 0) return;
  const int64_t channels = tensor.shape[1];
  const int64_t bytes = (round_up(channels, tensor.block) - channels) * size_of(tensor.type);
  if (bytes > 0) zero_axis(tensor, 0, moved(tensor.data, bytes_along(tensor, 1, channels)), bytes);
}

void copy_elements(const Tensor& from, const Tensor& to) {
  if (from.shape.rank == 0) {
    copy_element(from, to, from.data, to.data);
  } else {
    copy_axis(from, to, 0, from.data, to.data);
  }
}

}  // namespace tilefold::impl
