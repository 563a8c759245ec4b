#include "layer.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace tilefold::python {
namespace {

// A result has its input's type, except that int8 gives f32 unless the output has a scale or a zero
// point. Unscaled sums would seldom fit a byte.
Type result_type(const ConstTensor& input, const Scales& scales) {
  const bool is_quantized = input.type() == Type::u8 || input.type() == Type::s8;
  return is_quantized && !scales.describe_output() ? Type::f32 : input.type();
}

}  // namespace

std::vector<PostOp> to_post_ops(const std::vector<Step>& steps, Views& views) {
  std::vector<PostOp> post_ops;
  for (const auto& [kind, alpha, beta, zero_point, operand] : steps) {
    post_ops.push_back({.kind = kind, .alpha = alpha, .beta = beta, .sum_zero_point = zero_point});
    if (operand) post_ops.back().operand = views.operand(*operand, "an operand");
  }
  return post_ops;
}

Layer Layer::create(nb::handle weights, nb::handle bias, ConvOptions options,
                    const std::vector<Step>& steps) {
  Views views("conv");
  const ConstTensor weights_view = views.input(weights, "w");
  const std::optional<ConstTensor> bias_view = views.optional_input(bias, "bias");

  options.post_ops = to_post_ops(steps, views);
  const bool reads_output =
      std::ranges::count(options.post_ops, TILEFOLD_POST_SUM, &PostOp::kind) > 0;

  const nb::gil_scoped_release unlocked;
  return {Conv(weights_view, bias_view, options), weights_view.shape().size(), reads_output};
}

nb::object Layer::call(nb::handle x, nb::handle operands, Destination destination,
                       const ScaleKeywords& keywords) const {
  Views views("conv");
  const ConstTensor input = views.input(x, "x");
  const Dims shape = output_shape(input.shape());
  const std::vector<ConstTensor> operand_views = views.operands(operands);
  const Scales scales(keywords, views);
  if (destination.out.is_none()) require_no_sum();
  const Output result =
      views.result(destination, {shape, layout_of(input), result_type(input, scales)});
  views.write(
      [&] { turns_.read([&] { conv_(input, result.tensor, scales.call(operand_views)); }); });
  return result.array;
}

void Layer::prepare(nb::handle x, nb::handle operands, Destination destination,
                    const ScaleKeywords& keywords) const {
  Views views("conv");
  const ConstTensor input = views.input(x, "x");
  const Dims shape = output_shape(input.shape());
  const std::vector<ConstTensor> operand_views = views.operands(operands);
  const Scales scales(keywords, views);
  const Tensor output =
      views.planned_result(destination, {shape, layout_of(input), result_type(input, scales)});
  turns_.read([&] { conv_.prepare(input, output, scales.call(operand_views)); });
}

Dims Layer::output_shape(const Dims& input_shape) const {
  require_batch_axis(input_shape);
  return conv_.output_shape(input_shape);
}

void Layer::set_weights(nb::handle weights, nb::handle bias) {
  Views views("conv");
  const ConstTensor weights_view = views.input(weights, "w");
  const std::optional<ConstTensor> bias_view = views.optional_input(bias, "bias");
  turns_.write([&] { conv_.set_weights(weights_view, bias_view); });
}

// PyTorch takes unbatched input, so its users deserve more than a mismatch of ranks.
void Layer::require_batch_axis(const Dims& input_shape) const {
  if (input_shape.size() + 1 != rank_) return;
  throw std::invalid_argument("conv: the weights have " + std::to_string(rank_) +
                              " dimensions, so x needs as many, (N, C, *spatial), but it has " +
                              std::to_string(input_shape.size()) +
                              "; give unbatched input a batch axis with x[None]");
}

void Layer::require_no_sum() const {
  if (!reads_output_) return;
  throw std::invalid_argument(
      "conv: the post-op 'sum' adds what the output held, so it needs out=");
}

}  // namespace tilefold::python
