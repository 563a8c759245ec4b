// Binds convolution: the Layer that holds weights, and the TrainingConv that gets them with a call.
#include <optional>
#include <stdexcept>
#include <string>

#include "bindings.hpp"
#include "host_threads.hpp"
#include "layer.hpp"
#include "options.hpp"

namespace tilefold::python {
namespace {

void construct_layer(Layer* self, nb::handle w, nb::handle bias, const ConvNumbers& options,
                     const std::vector<Step>& post_ops, std::optional<size_t> max_packed_bytes) {
  ConvOptions conv_options = to_conv_options(options);
  if (max_packed_bytes) conv_options.max_packed_bytes = *max_packed_bytes;
  new (self) Layer(Layer::create(w, bias, std::move(conv_options), post_ops));
}

nb::tuple output_shape(const Layer& layer, const Axes& input_shape) {
  return to_tuple(layer.output_shape(input_shape));
}

// Layer::call and Layer::prepare take the same arguments.
template <auto kMethod>
void bind_call(nb::class_<Layer>& layer_class, const char* name, const char* doc) {
  const auto call = [](const Layer& layer, nb::handle x, nb::handle operands,
                       nb::handle input_scale, nb::handle input_zero_point, nb::handle weight_scale,
                       nb::handle output_scale, nb::handle output_zero_point, nb::handle dtype,
                       nb::handle out) {
    return (layer.*kMethod)(
        x, operands, {out, dtype},
        {input_scale, input_zero_point, weight_scale, output_scale, output_zero_point});
  };
  layer_class.def(name, call, "x"_a.none(), nb::kw_only(), "operands"_a.none() = nb::tuple(),
                  "input_scale"_a = nb::none(), "input_zero_point"_a = nb::none(),
                  "weight_scale"_a = nb::none(), "output_scale"_a = nb::none(),
                  "output_zero_point"_a = nb::none(), "dtype"_a = nb::none(), "out"_a = nb::none(),
                  doc);
}

void bind_layer(nb::module_& module) {
  nb::class_<Layer> layer_class(module, "Layer");
  bind_call<&Layer::call>(
      layer_class, "__call__",
      "Convolve x, which is (N, C, *spatial), into `out` or a new array with x's layout.\n"
      "`operands` has an entry for each post-op whose operand is None. With int8 weights,\n"
      "a stored q stands for scale * (q - zero_point).");
  bind_call<&Layer::prepare>(
      layer_class, "prepare",
      "Plan, pack and generate code for a call with these shapes, strides and types.");
  layer_class
      .def("__init__", &construct_layer, "w"_a.none(), "bias"_a.none(), "options"_a, "post_ops"_a,
           "max_packed_bytes"_a.none())
      .def("output_shape", &output_shape, "input_shape"_a,
           "The shape of the result for an input of shape (N, C, *spatial).")
      .def("set_weights", &Layer::set_weights, "w"_a.none(), "bias"_a = nb::none(),
           "Copy in weights of the same shape, and a bias unless it is None, keeping every plan.\n"
           "A call from another thread sees either all of the old values or all of the new.");
}

// Checks `out` against the shape that the caller named, which the library never sees.
void require_shape(const Tensor& out, const Dims& shape, const char* name) {
  if (out.shape() == shape) return;
  throw std::invalid_argument(
      std::string("conv: ") + name + " is " + nb::str(to_tuple(shape)).c_str() +
      ", so out must have that shape, but has " + nb::str(to_tuple(out.shape())).c_str());
}

// This is a faster copy of tilefold.torch._host.has_channels_innermost.
bool has_channels_innermost(const ConstTensor& tensor) {
  const Dims shape = tensor.shape();
  const Dims strides = tensor.strides();
  if (shape.size() < 3) return false;
  int64_t span = strides[1] * shape[1];
  for (size_t axis = shape.size() - 1; axis > 1; --axis) {
    if (span == 0 || span > strides[axis]) return false;
    span = strides[axis] * shape[axis];
  }
  return strides[1] < span && span <= strides[0] && shape[0] > 0;
}

// Returns a new PyTorch tensor, which by default is channels-last if x or w is.
nb::object torch_forward(const TrainingConv& conv, nb::handle x, nb::handle w, nb::handle bias,
                         std::optional<bool> channels_last, int threads) {
  Views views("conv");
  const ConstTensor input = views.torch_input(x, "x");
  const ConstTensor weights = views.torch_input(w, "w");
  std::optional<ConstTensor> bias_view;
  if (!bias.is_none()) bias_view = views.torch_input(bias, "bias");
  if (weights.type() != input.type() || bias_view.value_or(input).type() != input.type()) {
    throw nb::type_error("conv: PyTorch's tensors must have one dtype");
  }
  const bool is_last =
      channels_last.value_or(has_channels_innermost(input) || has_channels_innermost(weights));
  const Tensor dense(nullptr, conv.output_shape(input.shape()),
                     is_last ? Layout::channels_last : Layout::channels_first);
  return views.fill(views.torch_result(x, dense.shape(), dense.strides()),
                    [&](const Tensor& output) {
                      conv.forward(input, weights, bias_view, output, HostThreads(threads).call());
                    });
}

nb::object backward_data(const TrainingConv& conv, nb::handle grad_out, nb::handle w,
                         const Axes& input_shape, nb::handle out, nb::handle dtype, int threads) {
  Views views("conv");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  const ConstTensor weights = views.input(w, "w");
  if (conv.output_shape(input_shape) != grad_output.shape()) {
    // This makes the library refuse the shapes before a gradient is allocated for them.
    conv.scratch_bytes(Pass::backward_data, {nullptr, input_shape}, weights, {}, grad_output);
  }
  const Output result = views.result({out, dtype}, form_of(grad_output, input_shape));
  require_shape(result.tensor, input_shape, "input_shape");
  return views.fill(result, [&](const Tensor& grad_input) {
    conv.backward_data(grad_output, weights, grad_input, HostThreads(threads).call());
  });
}

nb::object backward_weights(const TrainingConv& conv, nb::handle grad_out, nb::handle x,
                            const Axes& weight_shape, nb::handle out, nb::handle dtype,
                            nb::handle bias_out, int threads) {
  Views views("conv");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  const ConstTensor input = views.input(x, "x");
  std::optional<Tensor> grad_bias;
  if (!bias_out.is_none()) grad_bias = views.output(bias_out, "bias_out");
  const Output result =
      views.result({out, dtype}, {weight_shape, Layout::channels_first, grad_output.type()});
  require_shape(result.tensor, weight_shape, "weight_shape");
  return views.fill(result, [&](const Tensor& grad_weights) {
    conv.backward_weights(grad_output, input, grad_weights, grad_bias, HostThreads(threads).call());
  });
}

void construct_training_conv(TrainingConv* self, const Axes& weight_shape,
                             const ConvNumbers& options) {
  new (self) TrainingConv(weight_shape, to_conv_options(options));
}

void bind_training_conv(nb::module_& module) {
  // Not every array with DLPack has a `shape`.
  module.def(
      "weight_shape", [](nb::handle w) { return to_tuple(Views("conv").input(w, "w").shape()); },
      "w"_a.none());
  nb::class_<TrainingConv>(module, "TrainingConv")
      .def("__init__", &construct_training_conv, "weight_shape"_a, "options"_a)
      .def("torch_forward", &torch_forward, "x"_a, "w"_a, "bias"_a.none(), "channels_last"_a.none(),
           "threads"_a)
      .def("backward_data", &backward_data, "grad_out"_a.none(), "w"_a.none(), "input_shape"_a,
           "out"_a.none(), "dtype"_a.none(), "threads"_a = 0)
      .def("backward_weights", &backward_weights, "grad_out"_a.none(), "x"_a.none(),
           "weight_shape"_a, "out"_a.none(), "dtype"_a.none(), "bias_out"_a.none(),
           "threads"_a = 0);
}

}  // namespace

void bind_conv(nb::module_& module) {
  module.attr("ALGORITHMS") = Names{{"auto", TILEFOLD_ALGORITHM_AUTO},
                                    {"direct", TILEFOLD_ALGORITHM_DIRECT},
                                    {"winograd", TILEFOLD_ALGORITHM_WINOGRAD}};
  bind_layer(module);
  bind_training_conv(module);
}

}  // namespace tilefold::python
