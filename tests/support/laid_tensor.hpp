// A tensor for tests, of any type and layout, in memory that shows every stray access.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <vector>

#include "base/tensor.hpp"
#include "reference/guarded_buffer.hpp"
#include "reference/number_type.hpp"

namespace tilefold::impl {

// How the axes lie in memory. `first` and `last` tell where the channels are. Only a tensor that is
// read may be `repeated` or `sliding`, whose strides are all 0 or all 1.
enum class Lay { first, last, sliced, spaced, reversed, batch_last, repeated, sliding };

struct Form {
  Lay lay = Lay::first;
  Type type = Type::f32;
  int64_t block = 1;
};

// A tensor of that shape and form, without data.
inline Tensor lay_out(const Shape& shape, const Form& form) {
  Tensor tensor{nullptr, shape, {}, form.type, form.block};
  std::vector<int> order(shape.rank);  // Innermost first.
  std::iota(order.rbegin(), order.rend(), 0);
  if (form.lay == Lay::last && shape.rank > 2) {
    std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  }
  if (form.lay == Lay::batch_last) std::ranges::reverse(order);
  int64_t stride = form.block * (form.lay == Lay::spaced ? 2 : 1);
  for (const int axis : order) {
    if (form.lay >= Lay::repeated) stride = form.lay == Lay::sliding ? 1 : 0;
    tensor.strides[axis] = form.lay == Lay::reversed ? -stride : stride;
    stride *= ceil_div(shape[axis], axis == 1 ? form.block : 1) + (form.lay == Lay::sliced ? 1 : 0);
  }
  return tensor;
}

// The tensor touches a guard page at one end. It starts as poison, and so do its gaps.
class LaidTensor {
 public:
  using Edge = reference::GuardedBuffer::Edge;

  // Gives memory to a tensor that has none.
  LaidTensor(const Tensor& layout, Edge edge) : tensor_(layout) {
    int64_t span = layout.block;
    int64_t origin = 0;
    for (int axis = 0; axis < layout.shape.rank; ++axis) {
      const int64_t steps = ceil_div(layout.shape[axis], block_of(axis)) - 1;
      span += steps * std::abs(layout.strides[axis]);
      origin += steps * std::max<int64_t>(-layout.strides[axis], 0);
    }
    buffer_ = std::make_unique<reference::GuardedBuffer>(span * size_of(layout.type), edge);
    tensor_.data = buffer_->bytes().data() + origin * size_of(layout.type);
  }

  LaidTensor(const Shape& shape, const Form& form, Edge edge)
      : LaidTensor(lay_out(shape, form), edge) {}

  const Tensor& tensor() const { return tensor_; }

  // The elements' addresses. Here and below, they come in logical order.
  const std::vector<void*>& elements() const {
    if (elements_.empty()) {
      walk([&](std::byte* place, bool is_padding) {
        if (!is_padding) elements_.push_back(place);
      });
    }
    return elements_;
  }

  // Writes each element as `type`, which must have the size of the tensor's and hold the value.
  void store(const std::vector<double>& values, Type type) const {
    auto next = values.begin();
    walk([&](std::byte* place, bool is_padding) {
      if (!is_padding) reference::store_number(int32_t(type), place, *next++);
    });
  }

  std::vector<double> values() const {
    std::vector<double> all;
    walk([&](const std::byte* place, bool is_padding) {
      if (!is_padding) all.push_back(reference::load_number(int32_t(tensor_.type), place));
    });
    return all;
  }

  void poison() const {
    std::memset(buffer_->bytes().data(), int(reference::kPoisonByte), buffer_->bytes().size());
  }

  // Whether a result has zeros in the rest of its last block of channels, and nothing else was
  // written beside its elements. This poisons it again.
  bool was_written_cleanly() const {
    bool zeroed = true;
    walk([&](std::byte* place, bool is_padding) {
      if (is_padding && read_bits(place, tensor_.type) != 0) zeroed = false;
      write_bits(place, tensor_.type, reference::kPoison);
    });
    return zeroed && buffer_->margin_intact() && reference::is_poison(buffer_->bytes());
  }

 private:
  int64_t block_of(int axis) const { return axis == 1 ? tensor_.block : 1; }

  // Calls visit(address, is_padding) for each element and for the rest of the last block.
  template <class Visit>
  void walk(const Visit& visit, int axis = 0, int64_t offset = 0, bool is_padding = false) const {
    if (axis == tensor_.shape.rank) {
      return visit(static_cast<std::byte*>(tensor_.data) + offset * size_of(tensor_.type),
                   is_padding);
    }
    const int64_t block = block_of(axis);
    const int64_t extent = tensor_.shape[axis];
    for (int64_t i = 0, end = round_up(extent, block); i < end; ++i) {
      walk(visit, axis + 1, offset + i / block * tensor_.strides[axis] + i % block,
           is_padding || i >= extent);
    }
  }

  Tensor tensor_;
  std::unique_ptr<reference::GuardedBuffer> buffer_;
  mutable std::vector<void*> elements_;  // Listed when first asked for.
};

}  // namespace tilefold::impl
