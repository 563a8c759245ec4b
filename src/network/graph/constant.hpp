// A constant is a network's own copy of a caller's tensor.
#pragma once

#include <memory>
#include <vector>

#include "base/cpu.hpp"
#include "base/memory.hpp"
#include "network/view.hpp"

namespace tilefold::impl::network {

struct Constant {
  // It is dense, and not yet filled.
  Constant(const Shape& shape, Type type, const Order& order = kRowMajor);

  Buffer memory;
  Tensor tensor;
};

using SharedConstant = std::shared_ptr<const Constant>;

SharedConstant copy_of(const Tensor& tensor, Type type, const Order& order, const Cpu& cpu);

// Gives a small tensor's elements in row-major order.
std::vector<double> values_of(const Tensor& tensor);

}  // namespace tilefold::impl::network
