// Tensors between guard pages, in many layouts and in every type.
#pragma once

#include <memory>
#include <vector>

#include "base/tensor.hpp"
#include "reference/expected.hpp"
#include "reference/guarded_buffer.hpp"
#include "reference/view.hpp"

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

// A tensor is known by its values in f32, which are its own memory if it is f32 without blocks.
class Arena {
 public:
  explicit Arena(bool guard_start) : guard_start_(guard_start) {}

  // Filled with small integers, so that direct sums are exact. Bytes take all their values.
  reference::View make_tensor(const reference::Shape& shape, Order order, Type type = Type::f32);

  // For the library. The second also gives it the values as they are now.
  Tensor tensor_of(const reference::View& values) const { return find(values).tensor; }
  Tensor store(const reference::View& values) const;

  void poison(const reference::View& result) const;

  // Appends a result in logical order, and poisons it. Throws if anything beside it was written,
  // or if the rest of its last block of channels is not zero.
  void harvest(const reference::View& result, std::vector<double>& values) const;

 private:
  struct Allocation {
    const void* key;
    Tensor tensor;
    std::unique_ptr<reference::GuardedBuffer> memory;
  };

  Allocation& allocate(const reference::Shape& shape, Order order, Type type);
  const Allocation& find(const reference::View& values) const;

  bool guard_start_;
  std::vector<Allocation> allocations_;
};

// The values must be those of the tensor's type.
void store_values(const reference::View& values, const Tensor& tensor);

// Whether an f32 value that is expected can round to this result.
bool admits(const reference::Expected& expected, Type type, double result);

}  // namespace tilefold::impl
