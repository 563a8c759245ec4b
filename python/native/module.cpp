// tilefold._native. Its types are declared in _native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <exception>

#include "layer.hpp"
#include "training.hpp"

namespace tilefold::python {
namespace {

using namespace nb::literals;
using Sides = std::tuple<Axes, Axes>;
using Options = std::tuple<Axes, std::optional<Sides>, Axes, int64_t, int32_t, bool, Axes>;
using Names = std::map<std::string_view, int32_t>;

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyObject* type = PyExc_RuntimeError;
    if (error.status() == TILEFOLD_INVALID_ARGUMENT) type = PyExc_ValueError;
    if (error.status() == TILEFOLD_OUT_OF_MEMORY) type = PyExc_MemoryError;
    PyErr_SetString(type, error.what());
  }
}

void bind_constants(nb::module_& module) {
  module.attr("VERSION") = version();
  module.attr("ALGORITHMS") = Names{{"auto", TILEFOLD_ALGORITHM_AUTO},
                                    {"direct", TILEFOLD_ALGORITHM_DIRECT},
                                    {"winograd", TILEFOLD_ALGORITHM_WINOGRAD}};
  module.attr("LRN_CONVENTIONS") = Names{{"pytorch", TILEFOLD_LRN_PYTORCH},
                                         {"onnx", TILEFOLD_LRN_ONNX},
                                         {"onednn", TILEFOLD_LRN_ONEDNN}};
  module.attr("POST_OP_KINDS") = Names{{"relu", TILEFOLD_POST_RELU},
                                       {"clip", TILEFOLD_POST_CLIP},
                                       {"elu", TILEFOLD_POST_ELU},
                                       {"gelu_erf", TILEFOLD_POST_GELU_ERF},
                                       {"gelu_tanh", TILEFOLD_POST_GELU_TANH},
                                       {"swish", TILEFOLD_POST_SWISH},
                                       {"hardswish", TILEFOLD_POST_HARDSWISH},
                                       {"hardsigmoid", TILEFOLD_POST_HARDSIGMOID},
                                       {"logistic", TILEFOLD_POST_LOGISTIC},
                                       {"tanh", TILEFOLD_POST_TANH},
                                       {"mish", TILEFOLD_POST_MISH},
                                       {"linear", TILEFOLD_POST_LINEAR},
                                       {"abs", TILEFOLD_POST_ABS},
                                       {"square", TILEFOLD_POST_SQUARE},
                                       {"sqrt", TILEFOLD_POST_SQRT},
                                       {"exp", TILEFOLD_POST_EXP},
                                       {"log", TILEFOLD_POST_LOG},
                                       {"sum", TILEFOLD_POST_SUM},
                                       {"add", TILEFOLD_POST_ADD},
                                       {"sub", TILEFOLD_POST_SUB},
                                       {"mul", TILEFOLD_POST_MUL},
                                       {"div", TILEFOLD_POST_DIV},
                                       {"min", TILEFOLD_POST_MIN},
                                       {"max", TILEFOLD_POST_MAX},
                                       {"prelu", TILEFOLD_POST_PRELU}};
}

void bind_threads(nb::module_& module) {
  module.def("set_num_threads", &set_num_threads, "n"_a, nb::call_guard<nb::gil_scoped_release>(),
             "Use n threads, the caller's included; 0 restores the default of one for each CPU\n"
             "that the process may use. Results do not depend on the count.");
  module.def("get_num_threads", &get_num_threads, "The number of threads that a call may use.");
}

// Whether a value is made of ints, strings and tuples, and so can be a cache's key. Others may
// change, or equal a value that is valid when they are not, as 1.0 equals 1.
bool is_plain(PyObject* value, int depth) {
  if (PyLong_CheckExact(value) || PyBool_Check(value) || PyUnicode_CheckExact(value)) return true;
  if (depth == 0 || !PyTuple_Check(value)) return false;
  const std::span entries(PySequence_Fast_ITEMS(value), PyTuple_GET_SIZE(value));
  return std::ranges::all_of(entries, [&](PyObject* entry) { return is_plain(entry, depth - 1); });
}

void bind_parsing(nb::module_& module) {
  constexpr int kDepth = 3;  // The options, padding's axes, and their sides.
  module.def(
      "is_plain", [](nb::handle values) { return is_plain(values.ptr(), kDepth); }, "values"_a);
}

// No `padding` means "same".
ConvOptions to_conv_options(const Options& options) {
  const auto& [stride, padding, dilation, groups, algorithm, transposed, output_padding] = options;
  return {.stride = stride,
          .padding = padding ? std::apply(Padding::sides, *padding) : Padding::same(),
          .dilation = dilation,
          .groups = groups,
          .transposed = transposed,
          .output_padding = output_padding,
          .algorithm = static_cast<Algorithm>(algorithm)};
}

void construct_layer(Layer* self, nb::handle w, nb::handle bias, const Options& options,
                     const std::vector<Step>& post_ops, std::optional<size_t> max_packed_bytes) {
  ConvOptions conv_options = to_conv_options(options);
  if (max_packed_bytes) conv_options.max_packed_bytes = *max_packed_bytes;
  new (self) Layer(Layer::create(w, bias, std::move(conv_options), post_ops));
}

nb::tuple output_shape(const Layer& layer, const Axes& input_shape) {
  return to_tuple(layer.output_shape(input_shape));
}

void bind_layer(nb::module_& module) {
  // Arrays come as plain objects, None included, so that the error for a wrong one is ours.
  nb::class_<Layer>(module, "Layer")
      .def("__init__", &construct_layer, "w"_a.none(), "bias"_a.none(), "options"_a, "post_ops"_a,
           "max_packed_bytes"_a.none())
      .def("__call__", &Layer::call, "x"_a.none(), nb::kw_only(), "operands"_a.none() = nb::tuple(),
           "out"_a = nb::none(),
           "Convolve x, which is (N, C, *spatial), into `out` or a new array with x's layout.\n"
           "`operands` has an entry for each post-op whose operand is None.")
      .def("prepare", &Layer::prepare, "x"_a.none(), nb::kw_only(),
           "operands"_a.none() = nb::tuple(), "out"_a = nb::none(),
           "Plan, pack and generate code for a call with these shapes and strides.")
      .def("output_shape", &output_shape, "input_shape"_a,
           "The shape of the result for an input of shape (N, C, *spatial).")
      .def("set_weights", &Layer::set_weights, "w"_a.none(), "bias"_a = nb::none(),
           "Copy in weights of the same shape, and a bias unless it is None, keeping every plan.\n"
           "A call from another thread sees either all of the old values or all of the new.");
}

void construct_training_conv(TrainingConv* self, const Axes& weight_shape, const Options& options) {
  new (self) TrainingConv(weight_shape, to_conv_options(options));
}

void bind_gradients(nb::module_& module) {
  // Not every array with DLPack has a `shape`.
  module.def(
      "weight_shape", [](nb::handle w) { return to_tuple(Views("conv").input(w, "w").shape()); },
      "w"_a.none());
  nb::class_<TrainingConv>(module, "TrainingConv")
      .def("__init__", &construct_training_conv, "weight_shape"_a, "options"_a)
      .def("backward_data", &backward_data, "grad_out"_a.none(), "w"_a.none(), "input_shape"_a,
           "out"_a.none())
      .def("backward_weights", &backward_weights, "grad_out"_a.none(), "x"_a.none(),
           "weight_shape"_a, "out"_a.none(), "bias_out"_a.none());
}

void construct_lrn(Lrn* self, int64_t size, float alpha, float beta, float k, bool within_channel,
                   int32_t convention) {
  const LrnRegion region = within_channel ? LrnRegion::within_channel : LrnRegion::across_channels;
  new (self) Lrn(size, {alpha, beta, k, region, static_cast<LrnConvention>(convention)});
}

void bind_lrn(nb::module_& module) {
  nb::class_<Lrn>(module, "Lrn")
      .def("__init__", &construct_lrn, "size"_a, "alpha"_a, "beta"_a, "k"_a, "within_channel"_a,
           "convention"_a)
      .def("forward", &lrn_forward, "x"_a.none(), "out"_a.none())
      .def("backward", &lrn_backward, "grad_out"_a.none(), "x"_a.none(), "out"_a.none());
}

}  // namespace
}  // namespace tilefold::python

NB_MODULE(_native, module) {
  nanobind::register_exception_translator(tilefold::python::translate);
  tilefold::python::bind_constants(module);
  tilefold::python::bind_threads(module);
  tilefold::python::bind_parsing(module);
  tilefold::python::bind_layer(module);
  tilefold::python::bind_gradients(module);
  tilefold::python::bind_lrn(module);
}
