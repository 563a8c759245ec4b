#include "tests/support/arena.hpp"

#include <cstring>
#include <stdexcept>

#include "reference/number_type.hpp"
#include "reference/random.hpp"
#include "tests/support/internal.hpp"

namespace tilefold::impl {
namespace {

std::byte* element_at(const Tensor& tensor, reference::Index index) {
  int64_t offset = 0;
  if (tensor.block > 1) {
    offset = index[1] % tensor.block;
    index[1] /= tensor.block;
  }
  for (int axis = 0; axis < tensor.shape.rank; ++axis) offset += index[axis] * tensor.strides[axis];
  return static_cast<std::byte*>(tensor.data) + offset * size_of(tensor.type);
}

}  // namespace

Arena::Allocation& Arena::allocate(const reference::Shape& shape, Order order, Type type) {
  Tensor tensor{.shape = to_shape(shape), .type = type};
  Shape used = tensor.shape;
  if (order >= Order::blocked8 && used.rank > 1) {
    tensor.block = order == Order::blocked8 ? 8 : 16;
    used.extents[1] = ceil_div(used[1], tensor.block);
  }
  Shape whole = used;
  if (order == Order::channel_slice && whole.rank > 1) whole.extents[1] += 3;
  const bool channels_last = whole.rank > 1 && order != Order::channels_first && tensor.block == 1;
  const Tensor dense = Tensor::dense(nullptr, whole, channels_last ? 1 : -1);
  int64_t span = tensor.block;
  int64_t first = 0;
  for (int axis = 0; axis < whole.rank; ++axis) {
    int64_t stride = dense.strides[axis] * (order == Order::every_other ? 2 : tensor.block);
    if (order == Order::repeated) stride = 0;
    const bool flipped = order == Order::reversed && (axis != 1 || shape[axis] % 2 == 0);
    tensor.strides[axis] = flipped ? -stride : stride;
    span += stride * (used[axis] - 1);
    if (flipped) first += stride * (used[axis] - 1);
  }
  using Edge = reference::GuardedBuffer::Edge;
  auto memory = std::make_unique<reference::GuardedBuffer>(span * size_of(type),
                                                           guard_start_ ? Edge::start : Edge::end);
  tensor.data = &memory->bytes()[first * size_of(type)];
  return allocations_.emplace_back(Allocation{tensor.data, tensor, std::move(memory)});
}

reference::View Arena::make_tensor(const reference::Shape& shape, Order order, Type type) {
  const bool is_blocked = order >= Order::blocked8;
  Allocation& plain = allocate(shape, is_blocked ? Order::channels_last : order, Type::f32);
  const auto& strides = plain.tensor.strides;
  reference::View view{static_cast<float*>(plain.tensor.data),
                       shape,
                       {strides.begin(), strides.begin() + std::ssize(shape)}};
  if (is_blocked || type != Type::f32) {
    plain.key = nullptr;
    allocate(shape, order, type).key = view.data;
  }
  reference::Random random(allocations_.size());
  const bool is_byte = size_of(type) == 1;
  reference::for_each_index(shape, [&](const reference::Index& i) {
    view[i] = is_byte ? float(values_of(type).begin + random.below(256)) : random.small_integer();
  });
  return view;
}

const Arena::Allocation& Arena::find(const reference::View& values) const {
  return *std::ranges::find(allocations_, values.data, &Allocation::key);
}

Tensor Arena::store(const reference::View& values) const {
  const Tensor tensor = tensor_of(values);
  if (tensor.data != values.data) store_values(values, tensor);
  return tensor;
}

void Arena::poison(const reference::View& result) const {
  const std::span bytes = find(result).memory->bytes();
  std::memset(bytes.data(), int(reference::kPoisonByte), bytes.size());
}

void Arena::harvest(const reference::View& result, std::vector<double>& values) const {
  const Allocation& allocation = find(result);
  const Tensor& tensor = allocation.tensor;
  reference::Shape padded = result.shape;
  if (tensor.block > 1) padded[1] = round_up(padded[1], tensor.block);
  reference::for_each_index(padded, [&](const reference::Index& i) {
    std::byte* const element = element_at(tensor, i);
    const double value = reference::load_number(int32_t(tensor.type), element);
    if (tensor.block == 1 || i[1] < tensor.shape[1]) {
      values.push_back(value);
    } else if (value != 0 || std::signbit(value)) {
      throw std::runtime_error("the rest of a block of channels is not zero");
    }
    std::memset(element, int(reference::kPoisonByte), size_of(tensor.type));
  });
  if (!allocation.memory->margin_intact() || !reference::is_poison(allocation.memory->bytes())) {
    throw std::runtime_error("a write outside the result");
  }
}

void store_values(const reference::View& values, const Tensor& tensor) {
  reference::for_each_index(values.shape, [&](const reference::Index& i) {
    reference::store_number(int32_t(tensor.type), element_at(tensor, i), values[i]);
  });
}

bool admits(const reference::Expected& expected, Type type, double result) {
  if (type == Type::f32 || std::isnan(result)) return expected.admits(result);
  const auto rounded = [type](double value) { return reference::round_to(int32_t(type), value); };
  return (rounded(expected.low) <= result && result <= rounded(expected.high)) ||
         (expected.may_be_nan && result == rounded(NAN));
}

}  // namespace tilefold::impl
