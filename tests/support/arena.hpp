// Tensors between guard pages, in many layouts.
#pragma once

#include <memory>
#include <vector>

#include "cli/guarded_buffer.hpp"
#include "cli/view.hpp"

namespace tilefold::impl {

// How a tensor lies in memory. Only one that is read may be `repeated`: all its strides are 0.
enum class Order { channels_last, channels_first, channel_slice, every_other, reversed, repeated };

class Arena {
 public:
  explicit Arena(bool guard_start) : guard_start_(guard_start) {}

  // Filled with small integers, so that direct sums are exact.
  cli::View make_tensor(const cli::Shape& shape, Order order);

  static void poison(const cli::View& result);

  // Appends a result in logical order, and poisons it. Throws if anything beside it was written.
  void harvest(const cli::View& result, std::vector<float>& values) const;

 private:
  struct Allocation {
    const float* origin;
    std::unique_ptr<cli::GuardedBuffer> memory;
  };

  bool guard_start_;
  std::vector<Allocation> allocations_;
};

}  // namespace tilefold::impl
