#include "tests/support/arena.hpp"

#include <bit>
#include <stdexcept>

#include "cli/array.hpp"
#include "tests/support/internal.hpp"

namespace tilefold::impl {

cli::View Arena::make_tensor(const cli::Shape& shape, Order order) {
  Shape whole = to_shape(shape);
  if (order == Order::channel_slice && whole.rank > 1) whole.extents[1] += 3;
  const bool channels_last = whole.rank > 1 && order != Order::channels_first;
  const Tensor dense = Tensor::dense(nullptr, whole, channels_last ? 1 : -1);
  cli::View view{nullptr, shape, {}};
  int64_t span = 1;
  int64_t first = 0;
  for (int axis = 0; axis < whole.rank; ++axis) {
    int64_t stride = dense.strides[axis] * (order == Order::every_other ? 2 : 1);
    if (order == Order::repeated) stride = 0;
    const bool flipped = order == Order::reversed && (axis != 1 || shape[axis] % 2 == 0);
    view.strides.push_back(flipped ? -stride : stride);
    span += stride * (shape[axis] - 1);
    if (flipped) first += stride * (shape[axis] - 1);
  }
  using Edge = cli::GuardedBuffer::Edge;
  auto memory = std::make_unique<cli::GuardedBuffer>(span * sizeof(float),
                                                     guard_start_ ? Edge::start : Edge::end);
  view.data = memory->floats() + first;
  allocations_.push_back({view.data, std::move(memory)});
  cli::Random random(allocations_.size());
  cli::for_each_index(shape, [&](const cli::Index& i) { view[i] = random.small_integer(); });
  return view;
}

void Arena::poison(const cli::View& result) {
  cli::for_each_index(result.shape,
                      [&](const cli::Index& i) { result[i] = std::bit_cast<float>(cli::kPoison); });
}

void Arena::harvest(const cli::View& result, std::vector<float>& values) const {
  cli::for_each_index(result.shape, [&](const cli::Index& i) { values.push_back(result[i]); });
  poison(result);
  const cli::GuardedBuffer& memory =
      *std::ranges::find(allocations_, result.data, &Allocation::origin)->memory;
  if (!memory.margin_intact() ||
      !std::ranges::all_of(memory.bytes(), [](std::byte b) { return b == std::byte{0xff}; })) {
    throw std::runtime_error("a write outside the result");
  }
}

}  // namespace tilefold::impl
