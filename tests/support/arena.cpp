#include "tests/support/arena.hpp"

#include <iterator>
#include <stdexcept>

#include "reference/number_type.hpp"
#include "reference/random.hpp"
#include "tests/support/internal.hpp"

namespace tilefold::impl {
namespace {

Tensor layout_in_order(const reference::Shape& shape, Order order, Type type) {
  Tensor tensor{.shape = to_shape(shape), .type = type};
  Shape whole = tensor.shape;
  if (order >= Order::blocked8 && whole.rank > 1) {
    tensor.block = order == Order::blocked8 ? 8 : 16;
    whole.extents[1] = ceil_div(whole[1], tensor.block);
  }
  if (order == Order::channel_slice && whole.rank > 1) whole.extents[1] += 3;
  const bool channels_last = whole.rank > 1 && order != Order::channels_first && tensor.block == 1;
  const Tensor dense = Tensor::dense(nullptr, whole, channels_last ? 1 : -1);
  for (int axis = 0; axis < whole.rank; ++axis) {
    int64_t stride = dense.strides[axis] * (order == Order::every_other ? 2 : tensor.block);
    if (order == Order::repeated) stride = 0;
    const bool flipped = order == Order::reversed && (axis != 1 || shape[axis] % 2 == 0);
    tensor.strides[axis] = flipped ? -stride : stride;
  }
  return tensor;
}

}  // namespace

reference::View Arena::make_tensor(const reference::Shape& shape, Order order, Type type) {
  const bool is_blocked = order >= Order::blocked8;
  const auto allocate = [&](Order how, Type kind) {
    return tensors_.emplace_back(layout_in_order(shape, how, kind), edge_).tensor();
  };
  const Tensor plain = allocate(is_blocked ? Order::channels_last : order, Type::f32);
  reference::View view{static_cast<float*>(plain.data),
                       shape,
                       {plain.strides.begin(), plain.strides.begin() + std::ssize(shape)}};
  if (is_blocked || type != Type::f32) allocate(order, type);
  index_by_values_[view.data] = tensors_.size() - 1;
  reference::Random random(tensors_.size());
  const bool is_byte = size_of(type) == 1;
  reference::for_each_index(shape, [&](const reference::Index& i) {
    view[i] = is_byte ? float(values_of(type).begin + random.below(256)) : random.small_integer();
  });
  return view;
}

Tensor Arena::store(const reference::View& values) const {
  const Tensor tensor = tensor_of(values);
  if (tensor.data != values.data) store_in(values, values, tensor.type);
  return tensor;
}

void Arena::store_in(const reference::View& target, const reference::View& values,
                     Type type) const {
  std::vector<double> listed;
  reference::for_each_index(values.shape,
                            [&](const reference::Index& i) { listed.push_back(values[i]); });
  find(target).store(listed, type);
}

void Arena::harvest(const reference::View& result, std::vector<double>& values) const {
  std::ranges::copy(find(result).values(), std::back_inserter(values));
  if (!find(result).was_written_cleanly()) {
    throw std::runtime_error("a write outside the result, or no zeros in its last block's rest");
  }
}

bool admits(const reference::Expected& expected, Type type, double result) {
  if (type == Type::f32 || std::isnan(result)) return expected.admits(result);
  const auto rounded = [type](double value) { return reference::round_to(int32_t(type), value); };
  return (rounded(expected.low) <= result && result <= rounded(expected.high)) ||
         (expected.may_be_nan && result == rounded(NAN));
}

}  // namespace tilefold::impl
