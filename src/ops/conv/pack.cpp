#include "ops/conv/pack.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "kernels/copy.hpp"
#include "ops/conv/by_size.hpp"

namespace tilefold::impl::conv {
namespace {

// Fewer weights than this are copied sooner than a kernel is generated for them.
constexpr int64_t kWorthAKernel = 1 << 16;

// The distance between taps, if they are evenly spaced across all the kernel's axes.
std::optional<int64_t> tap_stride(const Tensor& weights) {
  int64_t stride = 0;
  int64_t taps = 1;
  for (int axis = weights.shape.rank - 1; axis >= 2; taps *= weights.shape[axis--]) {
    if (taps == 1) stride = weights.strides[axis];
    if (weights.shape[axis] > 1 && weights.strides[axis] != stride * taps) return std::nullopt;
  }
  return stride;
}

// A panel's place in the copy, as a view with the weights' own axes.
Tensor packed_view(const Buffer& packed, Shape shape, const Panel& panel) {
  float* data = packed.floats() + panel.column * (shape.elements() / shape[0]);
  shape.extents[0] = panel.outputs.size();
  Tensor view{data, shape, {1, panel.width}};
  int64_t stride = panel.width * shape[1];
  for (int axis = shape.rank - 1; axis >= 2; stride *= shape[axis--]) view.strides[axis] = stride;
  return view;
}

}  // namespace

Buffer pack_weights(const Tensor& weights, const Panels& panels, const Target& target) {
  const int64_t inputs = panels.group_inputs;
  const int64_t column_floats = weights.shape.elements() / panels.channels;
  const int64_t taps = column_floats / inputs;
  Buffer packed(capped_product(column_floats, panels.total_width()) * kFloatBytes);

  // The copier's pixels are the taps or the inputs, whichever are contiguous; its rows the others.
  const std::optional<int64_t> tap_step = tap_stride(weights);
  const bool by_taps = taps > 1 && tap_step == 1;
  const auto arrange = [&](int64_t tap, int64_t input, int64_t output) {
    return by_taps ? RunStrides{tap, output, input} : RunStrides{input, output, tap};
  };
  const int64_t pixels = by_taps ? taps : inputs;
  std::optional<BySize<Copier>> copiers;
  if (tap_step && weights.shape.elements() >= kWorthAKernel) {
    const RunStrides from = arrange(*tap_step, weights.strides[1], weights.strides[0]);
    copiers.emplace(panels.run, panels.size, [&](int64_t outputs) {
      const int64_t width = round_up(outputs, panels.lanes);
      return Copier(target, outputs, from, arrange(inputs * width, width, 1), pixels);
    });
  }

  for (int64_t index = 0; index < panels.count(); ++index) {
    const Panel panel = panels[index];
    const Tensor to = packed_view(packed, weights.shape, panel);
    const Tensor from{weights.data + panel.outputs.begin * weights.strides[0], to.shape,
                      weights.strides};
    if (panel.width > panel.outputs.size()) std::fill_n(to.data, column_floats * panel.width, 0.F);
    if (copiers) {
      (*copiers)[panel.outputs.size()](from.data, to.data, pixels, column_floats / pixels);
    } else {
      copy_elements(from, to);
    }
  }
  return packed;
}

bool all_finite(const Buffer& floats) {
  // Without a branch, so that it vectorises: only an exponent of all ones carries into the sign.
  uint32_t carries = 0;
  for (const float value : std::span(floats.floats(), floats.size() / kFloatBytes)) {
    carries |= (std::bit_cast<uint32_t>(value) & 0x7f800000) + 0x00800000;
  }
  return carries >> 31 == 0;
}

}  // namespace tilefold::impl::conv
