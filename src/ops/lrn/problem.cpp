#include "ops/lrn/problem.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "ops/core/merge_axes.hpp"

namespace tilefold::impl::lrn {
namespace {

bool has_window(const Settings& settings, int axis) {
  return settings.region == Region::across_channels ? axis == 1 : axis > 1;
}

Axis make_axis(const Settings& settings, const PerTensor<Tensor>& tensors, int logical) {
  Axis axis{.extent = tensors[kInput].shape[logical], .logical = logical};
  for (size_t t = 0; t < tensors.size(); ++t) {
    const int64_t block = logical == 1 ? tensors[t].block : 1;
    const int64_t stride = tensors[t].strides[logical];
    const bool is_one_run = block > 1 && (axis.extent <= block || stride == block);
    axis.strides[t] = is_one_run ? 1 : stride;
    axis.blocks[t] = is_one_run ? 1 : block;
  }
  if (has_window(settings, logical)) {
    const auto reach = [&](Convention longer_here) {
      const int64_t others = settings.window - (settings.convention == longer_here ? 0 : 1);
      return std::min(others / 2, axis.extent - 1);
    };
    axis.before = reach(Convention::pytorch);
    axis.after = reach(Convention::onnx);
  }
  return axis;
}

bool continues(const Axis& inner, const Axis& outer) {
  const auto follows = [&](int64_t stride, int64_t next) { return stride * inner.extent == next; };
  return inner.halo() == 0 && outer.halo() == 0 && !inner.is_blocked() && !outer.is_blocked() &&
         std::ranges::equal(inner.strides, outer.strides, follows);
}

}  // namespace

Problem make_problem(const Settings& settings, Pass pass, const PerTensor<Tensor>& tensors) {
  const Shape& shape = tensors[kInput].shape;
  std::vector<Axis> axes;
  double scale = settings.alpha;
  for (int i = 0; i < shape.rank; ++i) {
    if (shape[i] > 1) axes.push_back(make_axis(settings, tensors, i));
    if (has_window(settings, i)) scale /= static_cast<double>(settings.window);
  }
  std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.step(kResult)); });

  Problem problem{.axes = {},
                  .formula = {static_cast<float>(scale), settings.beta, settings.k},
                  .backward = pass == Pass::backward_data};
  std::ranges::transform(tensors, problem.types.begin(), &Tensor::type);
  std::ranges::copy(shape.elements() > 0 ? merge_axes(axes, continues) : axes,
                    problem.axes.begin());
  return problem;
}

}  // namespace tilefold::impl::lrn
