#include "training.hpp"

#include <optional>
#include <stdexcept>
#include <string>

namespace tilefold::python {
namespace {

// The library never sees `shape`: it would take that of `out` for the forward problem's.
void require_shape(const Tensor& out, const Dims& shape, const char* name) {
  if (out.shape() == shape) return;
  throw std::invalid_argument(
      std::string("conv: ") + name + " is " + nb::str(to_tuple(shape)).c_str() +
      ", so out must have that shape, but has " + nb::str(to_tuple(out.shape())).c_str());
}

}  // namespace

nb::object backward_data(const TrainingConv& conv, nb::handle grad_out, nb::handle w,
                         const Axes& input_shape, nb::handle out) {
  Views views("conv");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  const ConstTensor weights = views.input(w, "w");
  if (conv.output_shape(input_shape) != grad_output.shape()) {
    // Has the library refuse it before a gradient of that shape is allocated.
    conv.scratch_bytes(Pass::backward_data, {nullptr, input_shape}, weights, {}, grad_output);
  }
  const auto [result, grad_input] = views.result(out, input_shape, layout_of(grad_output));
  require_shape(grad_input, input_shape, "input_shape");
  {
    const nb::gil_scoped_release unlocked;
    conv.backward_data(grad_output, weights, grad_input);
  }
  return result;
}

nb::object backward_weights(const TrainingConv& conv, nb::handle grad_out, nb::handle x,
                            const Axes& weight_shape, nb::handle out, nb::handle bias_out) {
  Views views("conv");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  const ConstTensor input = views.input(x, "x");
  std::optional<Tensor> grad_bias;
  if (!bias_out.is_none()) grad_bias = views.output(bias_out, "bias_out");
  const auto [result, grad_weights] = views.result(out, weight_shape, Layout::channels_first);
  require_shape(grad_weights, weight_shape, "weight_shape");
  {
    const nb::gil_scoped_release unlocked;
    conv.backward_weights(grad_output, input, grad_weights, grad_bias);
  }
  return result;
}

nb::object lrn_forward(const Lrn& lrn, nb::handle x, nb::handle out) {
  Views views("lrn");
  const ConstTensor input = views.input(x, "x");
  const auto [result, output] = views.result(out, input.shape(), layout_of(input));
  {
    const nb::gil_scoped_release unlocked;
    lrn(input, output);
  }
  return result;
}

nb::object lrn_backward(const Lrn& lrn, nb::handle grad_out, nb::handle x, nb::handle out) {
  Views views("lrn");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  const ConstTensor input = views.input(x, "x");
  const auto [result, grad_input] = views.result(out, input.shape(), layout_of(input));
  {
    const nb::gil_scoped_release unlocked;
    lrn.backward(grad_output, input, grad_input);
  }
  return result;
}

}  // namespace tilefold::python
