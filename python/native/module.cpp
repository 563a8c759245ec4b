// tilefold._native. Its types are declared in _native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <exception>

#include "layer.hpp"

namespace tilefold::python {
namespace {

using namespace nb::literals;
using Axes = std::vector<int64_t>;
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

// No `padding` means "same".
void construct(Layer* self, nb::handle w, nb::handle bias, const Axes& stride,
               const std::optional<std::tuple<Axes, Axes>>& padding, const Axes& dilation,
               int64_t groups, int32_t algorithm, const std::vector<Step>& post_ops,
               std::optional<size_t> max_packed_bytes) {
  ConvOptions options{.stride = stride,
                      .padding = padding ? std::apply(Padding::sides, *padding) : Padding::same(),
                      .dilation = dilation,
                      .groups = groups,
                      .algorithm = static_cast<Algorithm>(algorithm)};
  if (max_packed_bytes) options.max_packed_bytes = *max_packed_bytes;
  new (self) Layer(Layer::create(w, bias, std::move(options), post_ops));
}

nb::tuple output_shape(const Layer& layer, const Axes& input_shape) {
  const Dims shape = layer.output_shape(input_shape);
  return nb::tuple(nb::cast(Axes(shape.begin(), shape.end())));
}

void bind_layer(nb::module_& module) {
  // Arrays come as plain objects, None included, so that the error for a wrong one is ours.
  nb::class_<Layer>(module, "Layer")
      .def("__init__", &construct, "w"_a.none(), "bias"_a.none(), "stride"_a, "padding"_a.none(),
           "dilation"_a, "groups"_a, "algorithm"_a, "post_ops"_a, "max_packed_bytes"_a.none())
      .def("__call__", &Layer::call, "x"_a.none(), nb::kw_only(), "operands"_a.none() = nb::tuple(),
           "out"_a = nb::none(),
           "Convolve x, which is (N, C, *spatial), into `out` or a new array with x's layout.\n"
           "`operands` has an entry for each post-op whose operand is None.")
      .def("prepare", &Layer::prepare, "x"_a.none(), nb::kw_only(),
           "operands"_a.none() = nb::tuple(), "out"_a = nb::none(),
           "Plan, pack and generate code for a call with these shapes and strides.")
      .def("output_shape", &output_shape, "input_shape"_a,
           "The shape of the result for an input of shape (N, C, *spatial).");
}

}  // namespace
}  // namespace tilefold::python

NB_MODULE(_native, module) {
  nanobind::register_exception_translator(tilefold::python::translate);
  tilefold::python::bind_constants(module);
  tilefold::python::bind_threads(module);
  tilefold::python::bind_layer(module);
}
