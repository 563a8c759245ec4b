// The tensors of a convolution's test, each both as the library and as the reference takes it.
#pragma once

#include <map>
#include <vector>

#include "base/tensor.hpp"
#include "reference/expected.hpp"
#include "reference/view.hpp"
#include "tests/support/laid_tensor.hpp"

namespace tilefold::impl {

// How a tensor lies in memory. Only one that is read may be `repeated`: all its strides are 0.
enum class Order {
  channels_last,
  channels_first,
  channel_slice,
  every_other,
  reversed,
  repeated,
  blocked8,
  blocked16
};

// Each tensor is known by a view of its values in f32, which the reference reads. For f32 without
// blocks, the view is the tensor's own memory; otherwise it is a copy.
class Arena {
 public:
  explicit Arena(bool guard_start)
      : edge_(guard_start ? LaidTensor::Edge::start : LaidTensor::Edge::end) {}

  // Makes a tensor of small integers, so that direct sums are exact. An 8-bit one has any values.
  reference::View make_tensor(const reference::Shape& shape, Order order, Type type = Type::f32);

  // These give the tensor as the library takes it. The second first writes the view's values to it.
  Tensor tensor_of(const reference::View& values) const { return find(values).tensor(); }
  Tensor store(const reference::View& values) const;

  // Writes other values to a tensor, as a type of the same size.
  void store_in(const reference::View& target, const reference::View& values, Type type) const;

  void poison(const reference::View& result) const { find(result).poison(); }

  // Appends a result in logical order, and poisons it. Throws unless it was written cleanly.
  void harvest(const reference::View& result, std::vector<double>& values) const;

 private:
  const LaidTensor& find(const reference::View& values) const {
    return tensors_[index_by_values_.at(values.data)];
  }

  LaidTensor::Edge edge_;
  std::vector<LaidTensor> tensors_;
  std::map<const float*, size_t> index_by_values_;
};

// Whether an f32 value that is expected can round to this result.
bool admits(const reference::Expected& expected, Type type, double result);

}  // namespace tilefold::impl
