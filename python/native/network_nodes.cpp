// Binds the methods that build a network. Each keeps the GIL, and so has the graph to itself.
#include <nanobind/stl/string.h>

#include <optional>
#include <string>

#include "bindings.hpp"
#include "layer.hpp"
#include "network.hpp"
#include "options.hpp"

namespace tilefold::python {
namespace {

using Net = SharedNetwork;
using Id = tilefold_value;

std::vector<Size> to_sizes(const Axes& numbers) { return {numbers.begin(), numbers.end()}; }

Id add_input(Net& net, int rank, int32_t type) {
  return net.to_build().input(rank, static_cast<Type>(type)).c_value();
}

Id add_constant(Net& net, nb::handle array) {
  Views views("network");
  const ConstTensor tensor = views.operand(array, "a constant");
  return net.to_build().constant(tensor).c_value();
}

Id add_conv(Net& net, Id x, nb::handle w, nb::handle bias, const ConvNumbers& options,
            nb::handle input_scale, nb::handle input_zero_point, nb::handle weight_scale) {
  Views views("conv");
  const ConstTensor weights = views.input(w, "w");
  const std::optional<ConstTensor> bias_view = views.optional_input(bias, "bias");
  const Scales scales({input_scale, input_zero_point, weight_scale, nb::none(), nb::none()}, views);
  const Call call = scales.call();
  return net.to_build()
      .conv(net.value(x), weights, bias_view, to_conv_options(options), call.input, call.weights)
      .c_value();
}

Id add_linear(Net& net, Id x, nb::handle w, nb::handle bias) {
  Views views("linear");
  const ConstTensor weights = views.input(w, "w");
  const std::optional<ConstTensor> bias_view = views.optional_input(bias, "bias");
  return net.to_build().linear(net.value(x), weights, bias_view).c_value();
}

Id add_matmul(Net& net, Id left, Id right) {
  return net.to_build().matmul(net.value(left), net.value(right)).c_value();
}

Id add_pool(Net& net, Id x, const PoolNumbers& options) {
  const auto kind = static_cast<PoolKind>(std::get<0>(options));
  return net.to_build()
      .pool(net.value(x), kind, std::get<1>(options), to_pool_options(options))
      .c_value();
}

Id add_lrn(Net& net, Id x, const LrnNumbers& options) {
  return net.to_build().lrn(net.value(x), std::get<0>(options), to_lrn_options(options)).c_value();
}

Id add_softmax(Net& net, Id x, int axis) {
  return net.to_build().softmax(net.value(x), axis).c_value();
}

Id add_post_op(Net& net, Id x, const Step& step, Id operand) {
  Views views("network");
  const PostOp post_op = to_post_ops({step}, views)[0];
  net.to_build();
  return net.value(x).apply(post_op, net.value(operand)).c_value();
}

Id add_convert(Net& net, Id x, int32_t type, int axis, nb::handle input_scale,
               nb::handle input_zero_point, nb::handle output_scale, nb::handle output_zero_point) {
  const Scales scales({input_scale, input_zero_point, nb::none(), output_scale, output_zero_point},
                      Views("convert"));
  const Call call = scales.call();
  return net.to_build()
      .convert(net.value(x), static_cast<Type>(type), call.input, call.output, axis)
      .c_value();
}

Id add_norm(Net& net, Id x, int32_t kind, nb::handle scale, nb::handle shift, float epsilon,
            nb::handle mean, nb::handle variance, int64_t groups, int axis, int axis_count) {
  Views views("norm");
  const NormOptions options{views.optional_input(scale, "scale"),
                            views.optional_input(shift, "shift"), epsilon};
  const Value input = net.value(x);
  switch (kind) {
    case TILEFOLD_NORM_BATCH: {
      const ConstTensor means = views.input(mean, "mean");
      const ConstTensor variances = views.input(variance, "variance");
      return net.to_build().batch_norm(input, means, variances, options).c_value();
    }
    case TILEFOLD_NORM_INSTANCE: return net.to_build().instance_norm(input, options).c_value();
    case TILEFOLD_NORM_GROUP: return net.to_build().group_norm(input, groups, options).c_value();
    case TILEFOLD_NORM_LAYER:
      return net.to_build().layer_norm(input, options, axis, axis_count).c_value();
    default: return net.to_build().rms_norm(input, options, axis, axis_count).c_value();
  }
}

Id add_sum(Net& net, Id x, const Axes& axes, bool keeps_axes) {
  return net.to_build().sum(net.value(x), axes, keeps_axes).c_value();
}

Id add_mean(Net& net, Id x, const Axes& axes, bool keeps_axes) {
  return net.to_build().mean(net.value(x), axes, keeps_axes).c_value();
}

Id add_resize(Net& net, Id x, const std::vector<double>& scales, const Axes& sizes, int32_t mode,
              int32_t coordinates) {
  const ResizeOptions options{scales, to_sizes(sizes), static_cast<ResizeMode>(mode),
                              static_cast<Coordinates>(coordinates)};
  return net.to_build().resize(net.value(x), options).c_value();
}

Id add_concat(Net& net, const std::vector<Id>& numbers, int axis) {
  std::vector<Value> parts;
  parts.reserve(numbers.size());
  for (const Id number : numbers) parts.push_back(net.value(number));
  return net.to_build().concat(parts, axis).c_value();
}

Id add_slice(Net& net, Id x, int axis, int64_t start, int64_t stop, int64_t step) {
  return net.to_build().slice(net.value(x), axis, start, stop, step).c_value();
}

std::vector<Id> add_split(Net& net, Id x, int count, int axis) {
  std::vector<Id> parts;
  for (const Value part : net.to_build().split(net.value(x), count, axis)) {
    parts.push_back(part.c_value());
  }
  return parts;
}

Id add_pad(Net& net, Id x, const Axes& before, const Axes& after, int32_t mode) {
  return net.to_build()
      .pad(net.value(x), to_sizes(before), to_sizes(after), static_cast<PadMode>(mode))
      .c_value();
}

Id add_pixel_shuffle(Net& net, Id x, int64_t factor, int32_t order) {
  return net.to_build()
      .pixel_shuffle(net.value(x), factor, static_cast<ShuffleOrder>(order))
      .c_value();
}

Id add_reshape(Net& net, Id x, const Axes& shape) {
  return net.to_build().reshape(net.value(x), to_sizes(shape)).c_value();
}

Id add_transpose(Net& net, Id x, const Axes& axes) {
  return net.to_build().transpose(net.value(x), axes).c_value();
}

tilefold_size add_extent(Net& net, Id x, int axis) {
  net.to_build();
  return net.value(x).extent(axis).c_size();
}

tilefold_size add_arithmetic(Net& net, int32_t kind, tilefold_size left, tilefold_size right) {
  net.to_build();
  return detail::result_of_c<tilefold_size>(tilefold_network_arithmetic, net.c_network(), kind,
                                            left, right);
}

void bind_names(nb::module_& module) {
  module.attr("NORMS") = Names{{"batch", TILEFOLD_NORM_BATCH},
                               {"instance", TILEFOLD_NORM_INSTANCE},
                               {"group", TILEFOLD_NORM_GROUP},
                               {"layer", TILEFOLD_NORM_LAYER},
                               {"rms", TILEFOLD_NORM_RMS}};
  module.attr("RESIZE_MODES") = Names{{"linear", TILEFOLD_RESIZE_LINEAR},
                                      {"nearest", TILEFOLD_RESIZE_NEAREST},
                                      {"nearest_ceil", TILEFOLD_RESIZE_NEAREST_CEIL},
                                      {"nearest_half_down", TILEFOLD_RESIZE_NEAREST_HALF_DOWN},
                                      {"nearest_half_up", TILEFOLD_RESIZE_NEAREST_HALF_UP}};
  module.attr("COORDINATES") =
      Names{{"pytorch", TILEFOLD_COORDINATES_PYTORCH},
            {"pytorch_exact", TILEFOLD_COORDINATES_PYTORCH_EXACT},
            {"pytorch_corners", TILEFOLD_COORDINATES_PYTORCH_CORNERS},
            {"half_pixel", TILEFOLD_COORDINATES_HALF_PIXEL},
            {"half_pixel_symmetric", TILEFOLD_COORDINATES_HALF_PIXEL_SYMMETRIC},
            {"pytorch_half_pixel", TILEFOLD_COORDINATES_PYTORCH_HALF_PIXEL},
            {"tf_half_pixel_for_nn", TILEFOLD_COORDINATES_TF_HALF_PIXEL_FOR_NN},
            {"align_corners", TILEFOLD_COORDINATES_ALIGN_CORNERS},
            {"asymmetric", TILEFOLD_COORDINATES_ASYMMETRIC}};
  module.attr("PAD_MODES") = Names{{"zero", TILEFOLD_PAD_ZERO},
                                   {"reflect", TILEFOLD_PAD_REFLECT},
                                   {"replicate", TILEFOLD_PAD_REPLICATE}};
  module.attr("SHUFFLE_ORDERS") = Names{{"channels_first", TILEFOLD_SHUFFLE_CHANNELS_FIRST},
                                        {"channels_last", TILEFOLD_SHUFFLE_CHANNELS_LAST}};
  module.attr("SIZE_OPERATIONS") =
      Names{{"add", TILEFOLD_SIZE_ADD}, {"sub", TILEFOLD_SIZE_SUB}, {"mul", TILEFOLD_SIZE_MUL},
            {"div", TILEFOLD_SIZE_DIV}, {"mod", TILEFOLD_SIZE_MOD}, {"min", TILEFOLD_SIZE_MIN},
            {"max", TILEFOLD_SIZE_MAX}};
}

}  // namespace

void bind_nodes(nb::module_& module, nb::class_<SharedNetwork>& network_class) {
  bind_names(module);
  const auto label = [](Net& net, const std::string& text) { net.to_build().label(text); };
  const auto rank = [](const Net& net, Id x) { return net.value(x).rank(); };
  const auto type = [](const Net& net, Id x) { return static_cast<int32_t>(net.value(x).type()); };
  network_class.def("label", label, "text"_a)
      .def("rank", rank, "x"_a)
      .def("type", type, "x"_a)
      .def("input", &add_input, "rank"_a, "type"_a)
      .def("output", &Net::output, "x"_a)
      .def("constant", &add_constant, "array"_a.none())
      .def("conv", &add_conv, "x"_a, "w"_a.none(), "bias"_a.none(), "options"_a,
           "input_scale"_a.none(), "input_zero_point"_a.none(), "weight_scale"_a.none())
      .def("linear", &add_linear, "x"_a, "w"_a.none(), "bias"_a.none())
      .def("matmul", &add_matmul, "left"_a, "right"_a)
      .def("pool", &add_pool, "x"_a, "options"_a)
      .def("lrn", &add_lrn, "x"_a, "options"_a)
      .def("softmax", &add_softmax, "x"_a, "axis"_a)
      .def("apply", &add_post_op, "x"_a, "step"_a, "operand"_a)
      .def("convert", &add_convert, "x"_a, "type"_a, "axis"_a, "input_scale"_a.none(),
           "input_zero_point"_a.none(), "output_scale"_a.none(), "output_zero_point"_a.none())
      .def("norm", &add_norm, "x"_a, "kind"_a, "scale"_a.none(), "shift"_a.none(), "epsilon"_a,
           "mean"_a = nb::none(), "variance"_a = nb::none(), "groups"_a = 1, "axis"_a = -1,
           "axis_count"_a = 1)
      .def("sum", &add_sum, "x"_a, "axes"_a, "keeps_axes"_a)
      .def("mean", &add_mean, "x"_a, "axes"_a, "keeps_axes"_a)
      .def("resize", &add_resize, "x"_a, "scales"_a, "sizes"_a, "mode"_a, "coordinates"_a)
      .def("concat", &add_concat, "parts"_a, "axis"_a)
      .def("slice", &add_slice, "x"_a, "axis"_a, "start"_a, "stop"_a, "step"_a)
      .def("split", &add_split, "x"_a, "count"_a, "axis"_a)
      .def("pad", &add_pad, "x"_a, "before"_a, "after"_a, "mode"_a)
      .def("pixel_shuffle", &add_pixel_shuffle, "x"_a, "factor"_a, "order"_a)
      .def("reshape", &add_reshape, "x"_a, "shape"_a)
      .def("transpose", &add_transpose, "x"_a, "axes"_a)
      .def("extent", &add_extent, "x"_a, "axis"_a)
      .def("arithmetic", &add_arithmetic, "kind"_a, "left"_a, "right"_a);
}

}  // namespace tilefold::python
