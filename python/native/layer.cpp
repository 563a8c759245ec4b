#include "layer.hpp"

#include <stdexcept>
#include <string>

namespace tilefold::python {
namespace {

std::vector<ConstTensor> view_operands(nb::handle operands, Views& views) {
  // A bare array is a sequence too, and its images would pass for operands.
  if (!nb::isinstance<nb::tuple>(operands) && !nb::isinstance<nb::list>(operands)) {
    const std::string message = "conv: operands must be a list or a tuple, but got ";
    throw nb::type_error((message + nb::inst_name(operands).c_str()).c_str());
  }
  std::vector<ConstTensor> tensors;
  for (const nb::handle operand : operands) tensors.push_back(views.operand(operand, "an operand"));
  return tensors;
}

}  // namespace

Layer Layer::create(nb::handle weights, nb::handle bias, ConvOptions options,
                    const std::vector<Step>& steps) {
  Views views("conv");
  const ConstTensor weights_view = views.input(weights, "w");
  const std::optional<ConstTensor> bias_view = views.optional_input(bias, "bias");

  bool reads_output = false;
  for (const auto& [kind, alpha, beta, operand] : steps) {
    options.post_ops.push_back({kind, alpha, beta});
    if (operand) options.post_ops.back().operand = views.operand(*operand, "an operand");
    reads_output = reads_output || kind == TILEFOLD_POST_SUM;
  }

  const nb::gil_scoped_release unlocked;
  return {Conv(weights_view, bias_view, options), weights_view.shape().size(), reads_output};
}

nb::object Layer::call(nb::handle x, nb::handle operands, nb::handle out) const {
  Views views("conv");
  const ConstTensor input = views.input(x, "x");
  const Dims shape = output_shape(input.shape());
  const std::vector<ConstTensor> operand_views = view_operands(operands, views);
  if (out.is_none()) require_no_sum();
  const Output result = views.result(out, shape, layout_of(input));
  turns_.read([&] { conv_(input, result.tensor, {.operands = operand_views}); });
  return result.array;
}

void Layer::prepare(nb::handle x, nb::handle operands, nb::handle out) const {
  Views views("conv");
  const ConstTensor input = views.input(x, "x");
  const Dims shape = output_shape(input.shape());
  const std::vector<ConstTensor> operand_views = view_operands(operands, views);
  const Tensor output =
      out.is_none() ? Tensor(nullptr, shape, layout_of(input)) : views.output(out, "out");
  turns_.read([&] { conv_.prepare(input, output, {.operands = operand_views}); });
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
