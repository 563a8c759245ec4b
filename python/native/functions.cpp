#include "functions.hpp"

#include <optional>
#include <stdexcept>
#include <string>

#include "host_threads.hpp"

namespace tilefold::python {
namespace {

// The library never sees `shape`: it would take that of `out` for the forward problem's.
void require_shape(const Tensor& out, const Dims& shape, const char* name) {
  if (out.shape() == shape) return;
  throw std::invalid_argument(
      std::string("conv: ") + name + " is " + nb::str(to_tuple(shape)).c_str() +
      ", so out must have that shape, but has " + nb::str(to_tuple(out.shape())).c_str());
}

// As tilefold.torch._host.has_channels_innermost, which takes longer.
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

template <class Work>
void unlocked(const Views& views, const Work& work) {
  views.write([&] {
    const nb::gil_scoped_release released;
    work();
  });
}

// `input` may have no data.
nb::object pool_backward(const Pool& pool, Views& views, const ConstTensor& grad_output,
                         const ConstTensor& input, Destination destination) {
  if (pool.output_shape(input.shape()) != grad_output.shape()) {
    // Has the library refuse it before a gradient of that shape is allocated.
    pool.scratch_bytes(Pass::backward_data, input, grad_output, input);
  }
  const Output result = views.result(destination, input.shape(), layout_of(input), input.type());
  unlocked(views, [&] { pool.backward(grad_output, input, result.tensor); });
  return result.array;
}

}  // namespace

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
  const Output result = views.torch_result(x, dense.shape(), dense.strides());
  unlocked(views, [&] {
    conv.forward(input, weights, bias_view, result.tensor, HostThreads(threads).call());
  });
  return result.array;
}

nb::object backward_data(const TrainingConv& conv, nb::handle grad_out, nb::handle w,
                         const Axes& input_shape, nb::handle out, nb::handle dtype, int threads) {
  Views views("conv");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  const ConstTensor weights = views.input(w, "w");
  if (conv.output_shape(input_shape) != grad_output.shape()) {
    // Has the library refuse it before a gradient of that shape is allocated.
    conv.scratch_bytes(Pass::backward_data, {nullptr, input_shape}, weights, {}, grad_output);
  }
  const Output result =
      views.result({out, dtype}, input_shape, layout_of(grad_output), grad_output.type());
  require_shape(result.tensor, input_shape, "input_shape");
  unlocked(views, [&] {
    conv.backward_data(grad_output, weights, result.tensor, HostThreads(threads).call());
  });
  return result.array;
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
      views.result({out, dtype}, weight_shape, Layout::channels_first, grad_output.type());
  require_shape(result.tensor, weight_shape, "weight_shape");
  unlocked(views, [&] {
    conv.backward_weights(grad_output, input, result.tensor, grad_bias,
                          HostThreads(threads).call());
  });
  return result.array;
}

nb::object lrn_forward(const Lrn& lrn, nb::handle x, nb::handle out, nb::handle dtype,
                       int threads) {
  Views views("lrn");
  const ConstTensor input = views.input(x, "x");
  const Output result = views.result({out, dtype}, input.shape(), layout_of(input), input.type());
  unlocked(views, [&] { lrn(input, result.tensor, HostThreads(threads).call()); });
  return result.array;
}

nb::object lrn_backward(const Lrn& lrn, nb::handle grad_out, nb::handle x, nb::handle out,
                        nb::handle dtype, int threads) {
  Views views("lrn");
  const ConstTensor grad_output = views.input(grad_out, "grad_out");
  const ConstTensor input = views.input(x, "x");
  const Output result = views.result({out, dtype}, input.shape(), layout_of(input), input.type());
  unlocked(views,
           [&] { lrn.backward(grad_output, input, result.tensor, HostThreads(threads).call()); });
  return result.array;
}

nb::object pool_forward(const Pool& pool, nb::handle x, nb::handle operands, nb::handle out,
                        nb::handle dtype) {
  Views views("pool");
  const ConstTensor input = views.input(x, "x");
  const std::vector<ConstTensor> operand_views = views.operands(operands);
  const Output result =
      views.result({out, dtype}, pool.output_shape(input.shape()), layout_of(input), input.type());
  unlocked(views, [&] { pool(input, result.tensor, {.operands = operand_views}); });
  return result.array;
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

nb::object reordered(nb::handle x, std::optional<int32_t> layout, int32_t axis,
                     Destination destination, const ScaleKeywords& keywords) {
  Views views("reorder");
  const ConstTensor input = views.input(x, "x");
  const Scales scales(keywords, views);
  const auto rank = static_cast<int32_t>(input.shape().size());
  if (layout > TILEFOLD_CHANNELS_LAST && rank < 2) {
    throw std::invalid_argument("reorder: the layout is blocked, but x has no axis for channels");
  }
  if (-rank <= axis && axis < 0) axis += rank;
  const bool dequantises = scales.describe_input() && !scales.describe_output();
  const Output result = views.result(destination, input.shape(),
                                     layout ? static_cast<Layout>(*layout) : layout_of(input),
                                     dequantises ? Type::f32 : input.type());
  unlocked(views, [&] { reorder(input, result.tensor, scales.call(), axis); });
  return result.array;
}

}  // namespace tilefold::python
