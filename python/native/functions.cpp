// Binds the operations that have no weights. Each makes views of its arguments, says what form its
// result has, and leaves the rest to Views::compute.
#include <optional>
#include <stdexcept>

#include "bindings.hpp"
#include "host_threads.hpp"
#include "layer.hpp"
#include "options.hpp"
#include "scales.hpp"

namespace tilefold::python {
namespace {

void construct_lrn(Lrn* self, const LrnNumbers& numbers) {
  new (self) Lrn(std::get<0>(numbers), to_lrn_options(numbers));
}

nb::object lrn_forward(const Lrn& lrn, nb::handle x, nb::handle out, nb::handle dtype,
                       int threads) {
  Views views("lrn");
  const ConstTensor input = views.input(x, "x");
  return views.compute({out, dtype}, form_of(input), [&](const Tensor& output) {
    lrn(input, output, HostThreads(threads).call());
  });
}

nb::object lrn_backward(const Lrn& lrn, nb::handle grad_out, nb::handle x, nb::handle out,
                        nb::handle dtype, int threads) {
  Views views("lrn");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  const ConstTensor input = views.input(x, "x");
  return views.compute({out, dtype}, form_of(input), [&](const Tensor& grad_input) {
    lrn.backward(grad_output, input, grad_input, HostThreads(threads).call());
  });
}

void bind_lrn(nb::module_& module) {
  module.attr("LRN_CONVENTIONS") = Names{{"pytorch", TILEFOLD_LRN_PYTORCH},
                                         {"onnx", TILEFOLD_LRN_ONNX},
                                         {"onednn", TILEFOLD_LRN_ONEDNN}};
  nb::class_<Lrn>(module, "Lrn")
      .def("__init__", &construct_lrn, "options"_a)
      .def("forward", &lrn_forward, "x"_a.none(), "out"_a.none(), "dtype"_a.none(), "threads"_a = 0)
      .def("backward", &lrn_backward, "grad_out"_a.none(), "x"_a.none(), "out"_a.none(),
           "dtype"_a.none(), "threads"_a = 0);
}

void construct_pool(Pool* self, const PoolNumbers& numbers, const std::vector<Step>& steps) {
  Views views("pool");
  PoolOptions options = to_pool_options(numbers);
  options.post_ops = to_post_ops(steps, views);
  new (self) Pool(static_cast<PoolKind>(std::get<0>(numbers)), std::get<1>(numbers), options);
}

nb::object pool_forward(const Pool& pool, nb::handle x, nb::handle operands, nb::handle out,
                        nb::handle dtype) {
  Views views("pool");
  const ConstTensor input = views.input(x, "x");
  const std::vector<ConstTensor> operand_views = views.operands(operands);
  return views.compute(
      {out, dtype}, form_of(input, pool.output_shape(input.shape())),
      [&](const Tensor& output) { pool(input, output, {.operands = operand_views}); });
}

// For an average, `input` has a shape but no data.
nb::object pool_backward(const Pool& pool, Views& views, const ConstTensor& grad_output,
                         const ConstTensor& input, Destination destination) {
  if (pool.output_shape(input.shape()) != grad_output.shape()) {
    // This makes the library refuse the shapes before a gradient is allocated for them.
    pool.scratch_bytes(Pass::backward_data, input, grad_output, input);
  }
  return views.compute(destination, form_of(input), [&](const Tensor& grad_input) {
    pool.backward(grad_output, input, grad_input);
  });
}

nb::object max_pool_backward(const Pool& pool, nb::handle grad_out, nb::handle x, nb::handle out,
                             nb::handle dtype) {
  Views views("pool");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  return pool_backward(pool, views, grad_output, views.input(x, "x"), {out, dtype});
}

nb::object avg_pool_backward(const Pool& pool, nb::handle grad_out, const Axes& input_shape,
                             nb::handle out, nb::handle dtype) {
  Views views("pool");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  const ConstTensor input({nullptr, grad_output.type()}, input_shape, layout_of(grad_output));
  return pool_backward(pool, views, grad_output, input, {out, dtype});
}

void bind_pool(nb::module_& module) {
  module.attr("POOL_KINDS") = Names{{"max", TILEFOLD_POOL_MAX},
                                    {"average", TILEFOLD_POOL_AVERAGE},
                                    {"average_with_padding", TILEFOLD_POOL_AVERAGE_WITH_PADDING}};
  module.attr("WHOLE_AXIS") = kWholeAxis;
  nb::class_<Pool>(module, "Pool")
      .def("__init__", &construct_pool, "options"_a, "post_ops"_a)
      .def("forward", &pool_forward, "x"_a.none(), "operands"_a, "out"_a.none(), "dtype"_a.none())
      .def("max_backward", &max_pool_backward, "grad_out"_a.none(), "x"_a.none(), "out"_a.none(),
           "dtype"_a.none())
      .def("avg_backward", &avg_pool_backward, "grad_out"_a.none(), "input_shape"_a, "out"_a.none(),
           "dtype"_a.none());
}

nb::object reordered(nb::handle x, std::optional<int32_t> layout, int32_t axis, nb::handle out,
                     nb::handle dtype, nb::handle input_scale, nb::handle input_zero_point,
                     nb::handle output_scale, nb::handle output_zero_point) {
  Views views("reorder");
  const ConstTensor input = views.input(x, "x");
  const Scales scales({input_scale, input_zero_point, nb::none(), output_scale, output_zero_point},
                      views);
  const auto rank = static_cast<int32_t>(input.shape().size());
  if (layout > TILEFOLD_CHANNELS_LAST && rank < 2) {
    throw std::invalid_argument("reorder: the layout is blocked, but x has no axis for channels");
  }
  if (-rank <= axis && axis < 0) axis += rank;
  Form form = form_of(input);
  if (layout) form.layout = static_cast<Layout>(*layout);
  if (scales.describe_input() && !scales.describe_output()) form.type = Type::f32;
  return views.compute({out, dtype}, form,
                       [&](const Tensor& output) { reorder(input, output, scales.call(), axis); });
}

void bind_reorder(nb::module_& module) {
  module.attr("LAYOUTS") = Names{{"channels_first", TILEFOLD_CHANNELS_FIRST},
                                 {"channels_last", TILEFOLD_CHANNELS_LAST},
                                 {"blocked8", TILEFOLD_BLOCKED_8},
                                 {"blocked16", TILEFOLD_BLOCKED_16}};
  module.def("reorder", &reordered, "x"_a.none(), "layout"_a.none(), "axis"_a, "out"_a.none(),
             "dtype"_a.none(), "input_scale"_a.none(), "input_zero_point"_a.none(),
             "output_scale"_a.none(), "output_zero_point"_a.none());
}

nb::object softmax_along(nb::handle x, int32_t axis, nb::handle out, nb::handle dtype) {
  Views views("softmax");
  const ConstTensor input = views.input(x, "x");
  return views.compute({out, dtype}, form_of(input),
                       [&](const Tensor& output) { softmax(input, output, axis); });
}

}  // namespace

void bind_functions(nb::module_& module) {
  bind_lrn(module);
  bind_pool(module);
  bind_reorder(module);
  module.def("softmax", &softmax_along, "x"_a.none(), "axis"_a, "out"_a.none(), "dtype"_a.none());
}

}  // namespace tilefold::python
