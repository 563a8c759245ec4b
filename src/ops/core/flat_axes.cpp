#include "ops/core/flat_axes.hpp"

#include "ops/core/merge_axes.hpp"

namespace tilefold::impl {

FlatAxes::FlatAxes(const Tensor& tensor, AxisSet axes) {
  for (int i = tensor.shape.rank - 1; i >= 0; --i) {
    if (!axes[i]) continue;
    outer_.push_back({tensor.shape[i], tensor.strides[i], i == 1 ? tensor.block : 1});
    count_ *= tensor.shape[i];
  }
  outer_ = merge_axes(outer_, [](const Axis& inner, const Axis& outer) {
    return inner.block == 1 && outer.block == 1 && inner.stride * inner.extent == outer.stride;
  });
  if (outer_.empty() || (outer_.size() > 1 && outer_.front().block > 1)) return;
  run_ = outer_.front();
  outer_.erase(outer_.begin());
}

int64_t FlatAxes::offset(int64_t place) const {
  const auto along = [](const Axis& axis, int64_t index) {
    const int64_t blocks = quotient(index, axis.block);
    return blocks * axis.stride + index - blocks * axis.block;
  };
  int64_t elements = 0;
  const Axis* inner = &run_;
  for (const Axis& axis : outer_) {
    const int64_t rest = quotient(place, inner->extent);
    elements += along(*inner, place - rest * inner->extent);
    place = rest;
    inner = &axis;
  }
  return elements + along(*inner, place);
}

}  // namespace tilefold::impl
