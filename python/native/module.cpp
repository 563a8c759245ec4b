// tilefold._native. Its types are declared in _native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <exception>
#include <new>

#include "chain.hpp"
#include "functions.hpp"
#include "host_threads.hpp"
#include "layer.hpp"
#include "signals.hpp"
#include "watch.hpp"

namespace tilefold::python {
namespace {

using namespace nb::literals;
using Sides = std::tuple<Axes, Axes>;
using Options = std::tuple<Axes, std::optional<Sides>, Axes, int64_t, int32_t, bool, Axes>;
using PoolNumbers = std::tuple<int32_t, Axes, Axes, Sides, Axes, bool>;
using Names = std::map<std::string_view, int32_t>;

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyObject* type = PyExc_RuntimeError;
    if (error.status() == TILEFOLD_INVALID_ARGUMENT) type = PyExc_ValueError;
    if (error.status() == TILEFOLD_OUT_OF_MEMORY) type = PyExc_MemoryError;
    PyErr_SetString(type, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_MemoryError, "out of memory");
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
  module.attr("TYPES") =
      Names{{"float32", TILEFOLD_F32}, {"bfloat16", TILEFOLD_BF16}, {"float16", TILEFOLD_F16},
            {"int8", TILEFOLD_S8},     {"uint8", TILEFOLD_U8},      {"int32", TILEFOLD_S32}};
  module.attr("LAYOUTS") = Names{{"channels_first", TILEFOLD_CHANNELS_FIRST},
                                 {"channels_last", TILEFOLD_CHANNELS_LAST},
                                 {"blocked8", TILEFOLD_BLOCKED_8},
                                 {"blocked16", TILEFOLD_BLOCKED_16}};
  module.attr("POOL_KINDS") = Names{{"max", TILEFOLD_POOL_MAX},
                                    {"average", TILEFOLD_POOL_AVERAGE},
                                    {"average_with_padding", TILEFOLD_POOL_AVERAGE_WITH_PADDING}};
  module.attr("WHOLE_AXIS") = kWholeAxis;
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
                                       {"soft_relu", TILEFOLD_POST_SOFT_RELU},
                                       {"pow", TILEFOLD_POST_POW},
                                       {"round", TILEFOLD_POST_ROUND},
                                       {"add", TILEFOLD_POST_ADD},
                                       {"sub", TILEFOLD_POST_SUB},
                                       {"mul", TILEFOLD_POST_MUL},
                                       {"div", TILEFOLD_POST_DIV},
                                       {"min", TILEFOLD_POST_MIN},
                                       {"max", TILEFOLD_POST_MAX},
                                       {"prelu", TILEFOLD_POST_PRELU}};
}

void bind_library(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("isa", &isa);
  module.def("set_cache_limit", &set_cache_limit, "nbytes"_a, unlocked);
  module.def("set_num_threads", &set_num_threads, "n"_a, unlocked);
  module.def("get_num_threads", &get_num_threads);
}

// Whether a value is made of ints, strings, None and tuples, and so can be a cache's key. Others
// may change, or equal a value that is valid when they are not, as 1.0 equals 1.
bool is_plain(PyObject* value, int depth) {
  if (PyLong_CheckExact(value) || PyBool_Check(value) || PyUnicode_CheckExact(value)) return true;
  if (value == Py_None) return true;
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
  // Arrays come as plain objects, None included, so that the error for a wrong one is ours.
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
      .def("torch_forward", &torch_forward, "x"_a, "w"_a, "bias"_a.none(), "channels_last"_a.none(),
           "threads"_a)
      .def("backward_data", &backward_data, "grad_out"_a.none(), "w"_a.none(), "input_shape"_a,
           "out"_a.none(), "dtype"_a.none(), "threads"_a = 0)
      .def("backward_weights", &backward_weights, "grad_out"_a.none(), "x"_a.none(),
           "weight_shape"_a, "out"_a.none(), "dtype"_a.none(), "bias_out"_a.none(),
           "threads"_a = 0);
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
      .def("forward", &lrn_forward, "x"_a.none(), "out"_a.none(), "dtype"_a.none(), "threads"_a = 0)
      .def("backward", &lrn_backward, "grad_out"_a.none(), "x"_a.none(), "out"_a.none(),
           "dtype"_a.none(), "threads"_a = 0);
}

void construct_pool(Pool* self, const PoolNumbers& numbers, const std::vector<Step>& steps) {
  const auto& [kind, window, stride, padding, dilation, ceil_mode] = numbers;
  Views views("pool");
  new (self) Pool(static_cast<PoolKind>(kind), window,
                  {stride, std::apply(Padding::sides, padding), dilation, ceil_mode,
                   to_post_ops(steps, views)});
}

void bind_pool(nb::module_& module) {
  nb::class_<Pool>(module, "Pool")
      .def("__init__", &construct_pool, "options"_a, "post_ops"_a)
      .def("forward", &pool_forward, "x"_a.none(), "operands"_a, "out"_a.none(), "dtype"_a.none())
      .def("max_backward", &max_pool_backward, "grad_out"_a.none(), "x"_a.none(), "out"_a.none(),
           "dtype"_a.none())
      .def("avg_backward", &avg_pool_backward, "grad_out"_a.none(), "input_shape"_a, "out"_a.none(),
           "dtype"_a.none());
}

void bind_reorder(nb::module_& module) {
  const auto call = [](nb::handle x, std::optional<int32_t> layout, int32_t axis, nb::handle out,
                       nb::handle dtype, nb::handle input_scale, nb::handle input_zero_point,
                       nb::handle output_scale, nb::handle output_zero_point) {
    return reordered(x, layout, axis, {out, dtype},
                     {input_scale, input_zero_point, nb::none(), output_scale, output_zero_point});
  };
  module.def("reorder", call, "x"_a.none(), "layout"_a.none(), "axis"_a, "out"_a.none(),
             "dtype"_a.none(), "input_scale"_a.none(), "input_zero_point"_a.none(),
             "output_scale"_a.none(), "output_zero_point"_a.none());
}

void bind_blocked(nb::module_& module) {
  const auto construct = [](Blocked* self, nb::handle array, std::optional<int64_t> channels) {
    new (self) Blocked(Blocked::checked(array, channels));
  };
  const auto reduce = [](const Blocked& self) {
    return nb::make_tuple(nb::type<Blocked>(), nb::make_tuple(self.array, self.channels));
  };
  nb::class_<Blocked>(
      module, "Blocked", nb::is_final(),
      "Activations in oneDNN's nChw8c or nChw16c: an array of shape (N, blocks, *spatial,\n"
      "8 or 16). `channels` is how many of those are in use; by default, all.")
      .def("__init__", construct, "array"_a.none(), "channels"_a = nb::none())
      .def("__reduce__", reduce)
      .def_ro("array", &Blocked::array)
      .def_ro("channels", &Blocked::channels)
      .attr("__module__") = "tilefold";
}

void bind_torch(nb::module_& module) {
  module.def("attach_host_threads", &HostThreads::attach, "library"_a);
  module.def("dicts_hold", &dicts_hold, "dicts"_a, "contents"_a);
  module.def("entries_hold", &entries_hold, "entries"_a);
  module.def("digest", &digest, "address"_a, "bytes"_a, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<Chain>(module, "Chain")
      .def(nb::init<size_t, const std::vector<Chain::LinkSpec>&, const std::vector<size_t>&,
                    int32_t>(),
           "input_count"_a, "links"_a, "outputs"_a, "type"_a)
      .def("run", &Chain::run, "inputs"_a, "threads"_a);
}

}  // namespace
}  // namespace tilefold::python

NB_MODULE(_native, module) {
  nanobind::set_leak_warnings(false);  // PyTorch keeps modules, and so our caches, alive at exit.
  nanobind::register_exception_translator(tilefold::python::translate);
  tilefold::python::handle_signals_during_calls();
  tilefold::python::bind_constants(module);
  tilefold::python::bind_library(module);
  tilefold::python::bind_parsing(module);
  tilefold::python::bind_layer(module);
  tilefold::python::bind_gradients(module);
  tilefold::python::bind_lrn(module);
  tilefold::python::bind_pool(module);
  tilefold::python::bind_reorder(module);
  tilefold::python::bind_blocked(module);
  tilefold::python::bind_torch(module);
}
