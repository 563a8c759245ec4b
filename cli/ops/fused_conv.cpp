// The driver of a convolution with the post-op dw, which is a depthwise convolution of its result.
// The two layers are read as problems of their own, and run as a network.
#include <algorithm>
#include <cmath>
#include <utility>

#include "cli/ops/core/cropped_input.hpp"
#include "cli/ops/core/network_layer.hpp"
#include "cli/ops/drivers.hpp"
#include "reference/conv.hpp"
#include "reference/number_type.hpp"

namespace tilefold::cli {
namespace {

// As in oneDNN, the padding at the end is whatever gives an output for each stride of the input.
Descriptor depthwise_descriptor(const DepthwiseSpec& spec, const Shape& input) {
  Descriptor descriptor;
  descriptor.integers = {{"g", input[1]}, {"mb", input[0]}, {"ic", input[1]}, {"oc", input[1]}};
  for (const auto& [axis, extent] : {std::pair("h", input[2]), std::pair("w", input[3])}) {
    const auto key = [name = axis](const char* kind) { return std::string(kind) + name; };
    descriptor.integers.insert({{key("i"), extent},
                                {key("o"), (extent + spec.stride - 1) / spec.stride},
                                {key("k"), spec.kernel},
                                {key("s"), spec.stride},
                                {key("p"), spec.padding}});
  }
  return descriptor;
}

// Returns false if the problem is to be skipped.
bool add_layer(ProblemReader& reader, const Descriptor& descriptor, const Settings& settings) {
  auto layer = make_problem(kConv, descriptor, settings);
  if (const Skip* skip = std::get_if<Skip>(&layer)) {
    reader.settings.lack(skip->reason);
    return false;
  }
  const Problem& added = reader.problem.layers.emplace_back(std::get<Problem>(std::move(layer)));
  reader.problem.operations += added.operations;
  reader.skip_if(!added.is_forward(), "post-ops on a gradient");
  reader.skip_if(CroppedInput(added).layout().shape() != Dims(added.input.shape),
                 "the post-op dw with padding that crops");
  for (const PostOpSpec& op : added.post_ops) {
    reader.skip_if(op.kind == TILEFOLD_POST_SUM, "the post-ops sum and dw together");
  }
  return reader.settings.lacks.empty();
}

}  // namespace

void read_fused_conv(ProblemReader& reader, const DepthwiseSpec& spec) {
  Problem& problem = reader.problem;
  problem.driver = &kFusedConv;
  problem.scales = {};
  reader.skip_if(problem.zero_points != Policies{}, "zero points with the post-op dw");
  const Policies scales = std::exchange(reader.settings.depthwise_scales, {});
  const std::vector<PostOpSpec>& post_ops = reader.settings.post_ops;
  const auto middle = post_ops.begin() + spec.post_ops_before;

  Settings first = reader.settings;
  first.post_ops = {post_ops.begin(), middle};
  first.output_tag.reset();
  first.strides[2].clear();
  if (!add_layer(reader, reader.descriptor, first)) return;
  const Problem pointwise = problem.layers[0];
  reader.skip_if(
      pointwise.shape.axes.size() != 2 || pointwise.shape.terms() != pointwise.weights.shape[1],
      "the post-op dw after any but a 2-D 1x1 convolution");
  if (!reader.settings.lacks.empty()) return;

  const Settings second{.direction = pointwise.direction,
                        .algorithm = "direct",
                        .output_tag = reader.settings.output_tag,
                        .types = {pointwise.output.type, pointwise.weights.type, spec.type},
                        .scales = {pointwise.scales.output, scales.weights, scales.output},
                        .strides = {{{}, {}, reader.settings.strides[2]}},
                        .post_ops = {middle, post_ops.end()}};
  if (!add_layer(reader, depthwise_descriptor(spec, pointwise.output.shape), second)) return;
  problem.direction = pointwise.direction;
  problem.input = pointwise.input;
  problem.output = problem.layers[1].output;
}

namespace {

class FusedLayer : public NetworkLayer {
 public:
  FusedLayer(const Problem& problem, const Parameters& parameters)
      : NetworkLayer(problem, parameters) {
    Value x = add_input(tensor_of(problem.input));
    for (size_t i = 0; i < problem.layers.size(); ++i) {
      x = add_conv(x, problem.layers[i], parameters_.layers[i]);
    }
    network_.output(x);
  }

 private:
  Value add_conv(Value x, const Problem& layer, const Parameters& parameters) {
    const auto& [input, weights, output] = parameters.quantizers;
    const WindowOptions window(layer.shape);
    x = network_.conv(x, tensor_of(parameters.weights),
                      layer.has_bias ? std::optional(tensor_of(parameters.bias)) : std::nullopt,
                      {.stride = window.stride,
                       .padding = Padding::sides(window.before, window.after),
                       .groups = layer.shape.groups},
                      {input.scales, input.zero_points}, {weights.scales, weights.zero_points});
    x = apply_post_ops(x, layer, parameters);
    const auto type = static_cast<Type>(layer.output.type);
    if (x.type() == type && output.scales.empty()) return x;
    return network_.convert(x, type, {}, {output.scales, output.zero_points});
  }
};

// What is right for an output of one layer, before it is rounded to its type.
Expected layer_output(const Problem& layer, const Parameters& parameters,
                      const reference::IntervalAt& input, const Index& index) {
  const auto& [of_input, of_weights, of_output] = parameters.quantizers;
  const int64_t channel = index[1];
  Expected x = conv_interval(layer.shape, input, parameters.weights.view(), index, layer.is_int8());
  x = dequantized(x, 0, double{of_input.scale(0)} * of_weights.scale(channel),
                  layer.has_bias ? parameters.bias.at({channel}) : 0);
  std::vector<ReferencePostOp> post_ops;
  for (const PostOpSpec& op : layer.post_ops) {
    post_ops.push_back({op.kind, op.alpha, op.beta, parameters.operands[post_ops.size()].view()});
  }
  x = reference::apply_post_ops(post_ops, layer.output.shape.size(), index, x);
  return quantized(x, of_output.scale(channel));
}

// An integer type stores NaN as a number.
Expected as_stored(int32_t type, const Expected& x) {
  Expected stored{round_to(type, x.value), round_to(type, x.low), round_to(type, x.high),
                  x.may_be_nan};
  if (!x.may_be_nan || !number_type(type).is_integer()) return stored;
  const double nan = round_to(type, NAN);
  return {stored.value, std::min(stored.low, nan), std::max(stored.high, nan)};
}

std::vector<Truth> fused_truths(const Problem& problem, const Data& data) {
  const auto output = [&](const Index& index) {
    const auto input = [&](const Index& at) { return Expected::around(data.input.view()[at]); };
    const auto middle = [&](const Index& at) {
      return as_stored(problem.layers[0].output.type,
                       layer_output(problem.layers[0], data.parameters.layers[0], input, at));
    };
    return layer_output(problem.layers[1], data.parameters.layers[1], middle, index);
  };
  return {{.sum = [=](const Index& index) { return output(index).value; },
           .cost = 32 * problem.layers[1].terms * (problem.layers[0].terms + 32),
           .finish = [=](const Index& index, const Expected& /*sum*/) { return output(index); }}};
}

}  // namespace

const Driver kFusedConv{
    .name = "conv",
    .layer = construct<FusedLayer>,
    .input = [](const Problem& problem,
                Values values) { return kConv.input(problem.layers[0], values); },
    .truths = fused_truths};

}  // namespace tilefold::cli
