#include "network/graph/constant.hpp"

#include <cstring>

#include "ops/reorder/reorder.hpp"

namespace tilefold::impl::network {

Constant::Constant(const Shape& shape, Type type, const Order& order)
    : memory(shape.elements() * size_of(type)), tensor(dense(shape, type, order)) {
  tensor.data = memory.bytes();
}

SharedConstant copy_of(const Tensor& tensor, Type type, const Order& order, const Cpu& cpu) {
  const auto copy = std::make_shared<Constant>(tensor.shape, type, order);
  if (tensor.shape.elements() == 0) return copy;
  if (tensor.is_like(copy->tensor)) {
    std::memcpy(copy->tensor.data, tensor.data, copy->memory.size());
  } else {
    reorder::Reorderer(cpu).run({.input = tensor, .output = copy->tensor});
  }
  return copy;
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<float> values(tensor.shape.elements());
  copy_elements(tensor, Tensor::dense(values.data(), tensor.shape));
  return {values.begin(), values.end()};
}

}  // namespace tilefold::impl::network
