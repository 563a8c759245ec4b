#include "network/graph/building.hpp"

#include <cmath>

#include "ops/conv/quantizer.hpp"
#include "ops/lrn/layer.hpp"

namespace tilefold::impl::network {
namespace {

constexpr int64_t kMostShufflePhases = 4096;  // Each may take a copy of its own.

// Appends a node whose value has the rank and the type of its one input.
Id append_alike(Graph& graph, Id input, Node::Op op) {
  return graph.append({std::move(op), {input}, graph[input].rank, graph[input].type});
}

void require_real(const Node& value, std::string_view role = "the input") {
  impl::require_real({.shape = {}, .type = value.type}, role);
}

void require_rank(const Node& value, int least, std::string_view role = "the input") {
  if (value.rank < least)
    refuse(role, " has rank ", value.rank, ", but it needs ", least, " or more");
}

int axis_of(const Node& value, int64_t axis) {
  if (axis < -value.rank || axis >= value.rank) {
    refuse("an axis is ", axis, ", but the input has rank ", value.rank);
  }
  return static_cast<int>(axis < 0 ? axis + value.rank : axis);
}

std::bitset<kMaxRank> distinct_axes(const Node& value, std::span<const int64_t> axes) {
  std::bitset<kMaxRank> set;
  for (const int64_t given : axes) {
    const int axis = axis_of(value, given);
    if (set[axis]) refuse("axis ", axis, " is listed twice, but each may be there once");
    set[axis] = true;
  }
  return set;
}

Id append_literal(Graph& graph, SharedConstant constant) {
  const Tensor tensor = constant->tensor;
  return graph.append(
      {node::Literal{tensor.shape, std::move(constant)}, {}, tensor.shape.rank, tensor.type});
}

// A post-op's own operand of rank 1 goes along the channels.
Id append_operand(Graph& graph, Tensor operand, int rank) {
  if (operand.shape.rank == 1 && rank > 2) {
    operand.shape.rank = rank - 1;
    std::fill_n(operand.shape.extents.begin() + 1, rank - 2, 1);
  }
  const Order order = operand.shape.rank == rank ? channels_last(rank) : order_of(operand);
  return append_literal(graph, copy_of(operand, Type::f32, order, graph.cpu()));
}

Id append_post_ops(Graph& graph, Id value, std::span<const PostOpSetting> post_ops) {
  for (const PostOpSetting& post_op : post_ops) value = add_apply(graph, value, post_op);
  return value;
}

node::Conv conv_of(const Tensor& weights, const std::optional<Tensor>& bias,
                   const conv::Settings& settings) {
  const conv::Geometry geometry(weights.shape, settings);
  require_unblocked(weights, "the weight tensor");
  node::Conv conv{weights.shape, geometry.settings(), nullptr};
  if (bias) {
    geometry.require_bias(bias->shape, "bias");
    conv.bias = values_of(*bias);
  }
  return conv;
}

// Each must have `rank` axes, and all the same shape.
void require_alike(std::initializer_list<std::pair<const char*, std::optional<Tensor>>> tensors,
                   int rank) {
  std::optional<Shape> common;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor) continue;
    if (tensor->shape.rank != rank) {
      refuse(name, " has shape ", tensor->shape, ", but it must have rank ", rank);
    }
    if (tensor->shape != common.value_or(tensor->shape)) {
      refuse(name, " has shape ", tensor->shape, ", but the norm's other tensors have ", *common);
    }
    common = tensor->shape;
  }
}

Affine affine_of(const NormSettings& settings, const Cpu& cpu) {
  const auto copy = [&](const std::optional<Tensor>& tensor) {
    return tensor ? copy_of(*tensor, Type::f32, kRowMajor, cpu) : nullptr;
  };
  return {copy(settings.scale), copy(settings.shift)};
}

SharedConstant batch_coefficients(const NormSettings& settings) {
  if (!settings.mean || !settings.variance) {
    refuse("the mean or the variance is missing, but a batch norm needs both");
  }
  const int64_t channels = settings.mean->shape[0];
  const auto or_all = [&](const std::optional<Tensor>& tensor, double absent) {
    return tensor ? values_of(*tensor) : std::vector(channels, absent);
  };
  const std::vector variance = values_of(*settings.variance);
  std::vector scale = or_all(settings.scale, 1);
  for (int64_t i = 0; i < channels; ++i) scale[i] /= std::sqrt(variance[i] + settings.epsilon);
  const auto coefficients = std::make_shared<Constant>(Shape{3, {3, 1, channels}}, Type::f32);
  float* next = coefficients->memory.floats();
  for (const std::vector<double>& row :
       {values_of(*settings.mean), scale, or_all(settings.shift, 0)}) {
    next = std::ranges::copy(row, next).out;
  }
  return coefficients;
}

Id append_layer_norm(Graph& graph, Id input, const NormSettings& settings) {
  const int first = axis_of(graph[input], settings.axis);
  if (settings.axis_count < 1 || settings.axis_count > graph[input].rank - first) {
    refuse("it takes ", settings.axis_count, " axes from axis ", first,
           " on, but the input of rank ", graph[input].rank, " allows 1 to ",
           graph[input].rank - first);
  }
  require_alike({{"the scale", settings.scale}, {"the shift", settings.shift}},
                settings.axis_count);
  return append_alike(graph, input,
                      node::LayerNorm{{first, first + settings.axis_count},
                                      settings.kind == NormKind::layer,
                                      settings.epsilon,
                                      affine_of(settings, graph.cpu())});
}

}  // namespace

Id add_input(Graph& graph, int rank, Type type) {
  if (rank < 0 || rank > kMaxRank) refuse("the rank is ", rank, ", but it must be 0 to ", kMaxRank);
  return graph.append({node::Input{static_cast<int>(graph.inputs().size())}, {}, rank, type});
}

Id add_constant(Graph& graph, const Tensor& tensor) {
  return append_literal(graph, copy_of(tensor, tensor.type, order_of(tensor), graph.cpu()));
}

Id add_conv(Graph& graph, Id input, const Tensor& weights, const std::optional<Tensor>& bias,
            const conv::Settings& settings, const Quantizations& quantization) {
  node::Conv conv = conv_of(weights, bias, settings);
  const int rank = graph[input].rank;
  if (rank != weights.shape.rank) {
    refuse("weights have shape ", weights.shape, ", so the input needs rank ", weights.shape.rank,
           ", but it has rank ", rank);
  }
  const Type type = weights.type == Type::s8 ? Type::f32 : graph[input].type;
  conv::Geometry::require_types(graph[input].type, weights.type, type);
  if (weights.type == Type::s8) {
    const conv::Geometry geometry(weights.shape, settings);
    conv::Quantizer::require_counts(geometry.base_problem(Pass::forward, Type::s8), quantization);
    quantization.input.require_values(graph[input].type, "the input");
    quantization.weights.require_values(Type::s8, "the weight tensor");
    conv.of_input = OwnQuantization(quantization.input);
    conv.of_weights = OwnQuantization(quantization.weights);
  } else {
    quantization.require_none();
  }
  if (weights.type == Type::f32) {
    const SharedConstant plain = copy_of(weights, Type::f32, kRowMajor, graph.cpu());
    conv.filters = std::make_shared<Filters>(plain, plain->tensor, conv.settings);
  } else {
    conv.filters = std::make_shared<Filters>(conv::share_weights(weights, settings, graph.cpu()));
  }
  return append_post_ops(graph, graph.append({std::move(conv), {input}, rank, type}),
                         settings.post_ops);
}

Tensor as_linear_weights(Tensor matrix) {
  matrix.shape = {kMaxRank, {matrix.shape[0], matrix.shape[1], 1, 1, 1}};
  return matrix;
}

// Its weights are packed at once. They may be huge, and beside their long sums a scale that stays a
// post-op costs nothing.
Id add_linear(Graph& graph, Id input, const Tensor& weights, const std::optional<Tensor>& bias) {
  require_real(graph[input]);
  require_rank(graph[input], 1);
  impl::require_real(weights, "the weight tensor");
  if (weights.shape.rank != 2 || weights.shape.elements() == 0) {
    refuse("weights have shape ", weights.shape, ", but they must be (O, I) and not empty");
  }
  node::Conv conv = conv_of(as_linear_weights(weights), bias, {});
  conv.is_linear = true;
  conv.filters =
      std::make_shared<Filters>(conv::share_weights(as_linear_weights(weights), {}, graph.cpu()));
  return append_alike(graph, input, std::move(conv));
}

Id add_matmul(Graph& graph, Id left, Id right) {
  for (const auto& [id, role] : {std::pair(left, "the left input"), {right, "the right input"}}) {
    require_real(graph[id], role);
    require_rank(graph[id], 2, role);
  }
  const int rank = std::max(graph[left].rank, graph[right].rank);
  return graph.append({node::Matmul{}, {left, right}, rank, graph[left].type});
}

Id add_pool(Graph& graph, Id input, const pool::Settings& settings,
            std::span<const PostOpSetting> post_ops) {
  pool::validate(settings);
  require_rank(graph[input], 3);
  if (settings.spatial_rank != 0 && settings.spatial_rank != graph[input].rank - 2) {
    refuse("the options are for ", settings.spatial_rank, " spatial axes, but the input has ",
           graph[input].rank - 2);
  }
  return append_post_ops(graph, append_alike(graph, input, node::Pool{settings}), post_ops);
}

Id add_lrn(Graph& graph, Id input, const lrn::Settings& settings) {
  const lrn::Layer checked(settings, graph.cpu());
  require_real(graph[input]);
  require_rank(graph[input], 2);
  return append_alike(graph, input, node::Lrn{settings});
}

Id add_softmax(Graph& graph, Id input, int axis) {
  require_real(graph[input]);
  return append_alike(graph, input, node::Softmax{axis_of(graph[input], axis)});
}

Id add_apply(Graph& graph, Id input, const PostOpSetting& post_op, Id operand) {
  validate_post_op(post_op, "the post-op");
  if (post_op.kind == PostOpKind::sum) {
    refuse("a sum reads what an output held, but a network's values have no past: use add");
  }
  require_real(graph[input]);
  const std::string_view name = row_of(post_op.kind)->name;
  const int given = int{post_op.operand.has_value()} + int{operand != kNoNode};
  if (given != int{takes_operand(post_op.kind)}) {
    refuse(name, " has ", given, " operands, but it takes ", int{takes_operand(post_op.kind)});
  }
  Node node{.op = node::Apply{post_op.kind, post_op.alpha, post_op.beta},
            .inputs = {input},
            .rank = graph[input].rank,
            .type = graph[input].type,
            .name = name};
  if (post_op.operand) operand = append_operand(graph, *post_op.operand, node.rank);
  if (operand != kNoNode) {
    require_real(graph[operand], "the operand");
    node.inputs.push_back(operand);
    node.rank = std::max(node.rank, graph[operand].rank);
  }
  return graph.append(std::move(node));
}

Id add_convert(Graph& graph, Id input, Type type, const Quantizations& quantization, int axis) {
  const Quantization& from = quantization.input;
  const Quantization& to = quantization.output;
  from.require_values(graph[input].type, "the input");
  to.require_values(type, "the output");
  const bool has_axis = std::max({from.scales.size(), from.zero_points.size(), to.scales.size(),
                                  to.zero_points.size()}) > 1;
  node::Convert convert{OwnQuantization(from), OwnQuantization(to),
                        has_axis ? axis_of(graph[input], axis) : -1};
  return graph.append({std::move(convert), {input}, graph[input].rank, type});
}

Id add_norm(Graph& graph, Id input, const NormSettings& settings) {
  const KernelFloatMode mode(Denormals::kept);
  require_real(graph[input]);
  if (!(settings.epsilon >= 0) || std::isinf(settings.epsilon)) {
    refuse("epsilon is ", settings.epsilon, ", but it must be finite and at least 0");
  }
  if (settings.kind != NormKind::batch && (settings.mean || settings.variance)) {
    refuse("it has a mean or a variance, but only a batch norm takes those");
  }
  if (settings.kind >= NormKind::layer) return append_layer_norm(graph, input, settings);
  require_rank(graph[input], settings.kind == NormKind::instance ? 3 : 2);
  require_alike({{"the mean", settings.mean},
                 {"the variance", settings.variance},
                 {"the scale", settings.scale},
                 {"the shift", settings.shift}},
                1);
  if (settings.kind == NormKind::group && settings.groups < 1) {
    refuse("groups is ", settings.groups, ", but it must be at least 1");
  }
  const Id coefficients =
      settings.kind == NormKind::batch
          ? append_literal(graph, batch_coefficients(settings))
          : graph.append(
                {.op = node::Statistics{settings.kind == NormKind::group ? settings.groups : 0,
                                        settings.epsilon, affine_of(settings, graph.cpu())},
                 .inputs = {input},
                 .rank = 3,
                 .name = "statistics"});
  return graph.append(
      {node::Normalize{}, {input, coefficients}, graph[input].rank, graph[input].type});
}

Id add_sum(Graph& graph, Id input, std::span<const int64_t> axes, bool is_mean, bool keeps_axes) {
  require_real(graph[input]);
  const node::Sum sum{distinct_axes(graph[input], axes), is_mean, keeps_axes};
  const int rank = graph[input].rank - (keeps_axes ? 0 : static_cast<int>(axes.size()));
  return graph.append({sum, {input}, rank, graph[input].type});
}

Id add_resize(Graph& graph, Id input, const node::Resize& resize) {
  require_rank(graph[input], 3);
  if (resize.settings.mode == resize::Mode::linear) require_real(graph[input]);
  resize::validate(resize.settings, graph[input].rank - 2);
  return append_alike(graph, input, resize);
}

Id add_concat(Graph& graph, std::vector<Id> parts, int axis) {
  if (parts.empty()) refuse("it has no inputs, but it needs at least one");
  const Node& first = graph[parts[0]];
  for (size_t i = 1; i < parts.size(); ++i) {
    const Node& part = graph[parts[i]];
    if (part.rank != first.rank || part.type != first.type) {
      refuse("input ", i, " is ", part.type, " of rank ", part.rank, ", but it must be ",
             first.type, " of rank ", first.rank, " like the first");
    }
  }
  return graph.append(
      {node::Concat{axis_of(first, axis)}, std::move(parts), first.rank, first.type});
}

Id add_slice(Graph& graph, Id input, node::Slice slice) {
  if (slice.step == 0) refuse("the step is 0, but it must not be");
  slice.axis = axis_of(graph[input], slice.axis);
  slice.step = std::clamp(slice.step, -kHuge, kHuge);
  return append_alike(graph, input, slice);
}

Id add_pad(Graph& graph, Id input, node::Pad::Mode mode, std::span<const Size> before,
           std::span<const Size> after) {
  const int64_t first = graph[input].rank - std::ssize(before);
  if (first < 0) refuse("it pads ", before.size(), " axes, but the input has ", graph[input].rank);
  node::Pad pad{mode, {}, {}};
  std::ranges::copy(before, pad.before.begin() + first);
  std::ranges::copy(after, pad.after.begin() + first);
  return append_alike(graph, input, pad);
}

Id add_shuffle(Graph& graph, Id input, int64_t factor, bool has_phases_first) {
  require_rank(graph[input], 3);
  int64_t phases = 1;
  for (int axis = 2; axis < graph[input].rank; ++axis) {
    phases = capped_product(phases, std::max<int64_t>(factor, 0));
  }
  if (phases < 1 || phases > kMostShufflePhases) {
    refuse("the factor is ", factor, " on ", graph[input].rank - 2,
           " spatial axes, but a pixel must become 1 to ", kMostShufflePhases);
  }
  return append_alike(graph, input, node::Shuffle{factor, phases, has_phases_first});
}

Id add_reshape(Graph& graph, Id input, std::span<const Size> shape) {
  node::Reshape reshape{};
  std::ranges::copy(shape, reshape.shape.begin());
  const auto open = std::ranges::count(shape, -1, &Size::number);
  if (open > 1 || std::ranges::any_of(shape, [](const Size& size) { return size.number < -1; })) {
    refuse("the new shape has a negative extent, but only one may be, and that must be -1");
  }
  return graph.append({reshape, {input}, static_cast<int>(shape.size()), graph[input].type});
}

Id add_transpose(Graph& graph, Id input, std::span<const int64_t> axes) {
  if (std::ssize(axes) != graph[input].rank) {
    refuse("it lists ", axes.size(), " axes, but the input has ", graph[input].rank);
  }
  distinct_axes(graph[input], axes);
  node::Transpose transpose{kRowMajor};
  std::ranges::transform(axes, transpose.axes.begin(),
                         [&](int64_t axis) { return axis_of(graph[input], axis); });
  return append_alike(graph, input, transpose);
}

Id add_extent(Graph& graph, Id input, int axis) {
  return graph.append({node::Extent{axis_of(graph[input], axis)}, {input}});
}

}  // namespace tilefold::impl::network
