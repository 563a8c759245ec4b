// A tensor of any type and layout that touches a guard page at one end, with poison in its gaps.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <vector>

#include "base/tensor.hpp"
#include "reference/guarded_buffer.hpp"

namespace tilefold::impl {

// Only a tensor that is read may be `repeated` or `sliding`, whose strides are all 0 or all 1.
enum class Lay { first, last, sliced, spaced, reversed, batch_last, repeated, sliding };

struct Form {
  Lay lay = Lay::first;
  Type type = Type::f32;
  int64_t block = 1;
};

class LaidTensor {
 public:
  LaidTensor(const Shape& shape, const Form& form, reference::GuardedBuffer::Edge edge)
      : tensor_{nullptr, shape, {}, form.type, form.block} {
    std::vector<int> order(shape.rank);  // Innermost first.
    std::iota(order.rbegin(), order.rend(), 0);
    if (form.lay == Lay::last && shape.rank > 2) {
      std::rotate(order.begin(), order.end() - 2, order.end() - 1);
    }
    if (form.lay == Lay::batch_last) std::ranges::reverse(order);
    int64_t stride = form.block * (form.lay == Lay::spaced ? 2 : 1);
    int64_t last = 0;
    for (const int axis : order) {
      if (form.lay >= Lay::repeated) stride = form.lay == Lay::sliding ? 1 : 0;
      const int64_t extent = ceil_div(shape[axis], axis == 1 ? form.block : 1);
      tensor_.strides[axis] = form.lay == Lay::reversed ? -stride : stride;
      last += stride * (extent - 1);
      stride *= extent + (form.lay == Lay::sliced ? 1 : 0);
    }
    buffer_ =
        std::make_unique<reference::GuardedBuffer>((last + form.block) * size_of(form.type), edge);
    tensor_.data =
        buffer_->bytes().data() + (form.lay == Lay::reversed ? last : 0) * size_of(form.type);
    list_elements(0, 0, false);
  }

  const Tensor& tensor() const { return tensor_; }
  const std::vector<void*>& elements() const { return elements_; }  // In logical order.

  // Whether a result has zeros in its last block's rest, and nothing else beside its elements. This
  // poisons it again.
  bool was_written_cleanly() const {
    const Type type = tensor_.type;
    const bool zeroed =
        std::ranges::all_of(padding_, [&](void* place) { return read_bits(place, type) == 0; });
    for (void* place : elements_) write_bits(place, type, reference::kPoison);
    for (void* place : padding_) write_bits(place, type, reference::kPoison);
    return zeroed && buffer_->margin_intact() && reference::is_poison(buffer_->bytes());
  }

 private:
  void list_elements(int axis, int64_t offset, bool is_padding) {
    if (axis == tensor_.shape.rank) {
      (is_padding ? padding_ : elements_)
          .push_back(moved(tensor_.data, offset * size_of(tensor_.type)));
      return;
    }
    const int64_t block = axis == 1 ? tensor_.block : 1;
    for (int64_t i = 0; i < round_up(tensor_.shape[axis], block); ++i) {
      list_elements(axis + 1, offset + i / block * tensor_.strides[axis] + i % block,
                    is_padding || i >= tensor_.shape[axis]);
    }
  }

  Tensor tensor_;
  std::unique_ptr<reference::GuardedBuffer> buffer_;
  std::vector<void*> elements_;
  std::vector<void*> padding_;
};

}  // namespace tilefold::impl
