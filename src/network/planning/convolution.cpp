#include "network/planning/convolution.hpp"

#include <utility>

#include "ops/conv/layer.hpp"
#include "ops/map/map.hpp"
#include "ops/pool/layer.hpp"

namespace tilefold::impl::network {
namespace {

// Shows a linear layer's (..., K) as the (N, K, D, H, W) of its convolution.
View as_image(const View& view) {
  return view.broadcast_to(with_rank(view.shape(), kMaxRank)).permuted({0, 4, 1, 2, 3});
}

// `repeats` is the number of phases that share the bias.
Action convolve(const ConvGroup& group, const Filters& filters, conv::Settings settings,
                const View& output, int64_t repeats = 1) {
  const node::Conv& conv = group.conv;
  std::vector<float> bias;
  for (int64_t i = 0; i < repeats; ++i) bias.insert(bias.end(), conv.bias.begin(), conv.bias.end());
  const Tensor bias_view = Tensor::dense(bias.data(), {1, {std::ssize(bias)}});
  plan_bytes_made() += bytes_of(bias);
  settings.prologue = group.prologue.post_ops;
  settings.post_ops = group.chain.post_ops;
  Action action{
      .operation = std::make_shared<conv::Layer>(
          filters.packed(), bias.empty() ? std::nullopt : std::optional(bias_view), settings),
      .input = group.input,
      .output = output,
      .operands = group.chain.operands,
      .overwrites = Overwrites::operands,
      .quantization = {conv.of_input.view(), conv.of_weights.view(), group.chain.quantization},
      .prologue_operands = group.prologue.operands};
  // An operand that comes after a shuffle is a scalar, and may take any shape.
  for (View& operand : action.operands) operand.tensor.shape = output.shape();
  if (!conv.is_linear) return action;
  action.input = as_image(action.input);
  action.output = as_image(action.output);
  std::ranges::transform(action.operands, action.operands.begin(), as_image);
  std::ranges::transform(action.prologue_operands, action.prologue_operands.begin(), as_image);
  return action;
}

Shape shuffled(Shape shape, int64_t factor) {
  for (int axis = 2; axis < shape.rank; ++axis) {
    shape.extents[1] /= factor;
    shape.extents[axis] *= factor;
  }
  return shape;
}

// Shows a dense channels-last image as the convolution's result that a shuffle would turn into it.
// Each row of phases is a block of channels.
View before_shuffle(const View& image, const Shape& shape, int64_t factor) {
  View view = image;
  for (int axis = 2; axis < shape.rank; ++axis) view = view.sliced(axis, {0, shape[axis], factor});
  view.tensor.shape = shape;
  view.tensor.strides[1] = shape[1] > 1 ? 1 : 0;
  if (shape.rank == 4 && factor > 1) {
    view.tensor.block = shape[1] / factor;
    view.tensor.strides[1] = image.tensor.strides[2];
  }
  return view;
}

// The phases of a doubling reach one pixel past the image at each end, which the value leaves out.
View lower_doubling(const ConvGroup& group, Storage& storage, const Copies& copies,
                    std::vector<Action>& actions) {
  const Filters& filters = *group.conv.doubling_filters;
  const int rank = group.shape.rank;
  const node::Shuffle shuffle{2, int64_t{1} << (rank - 2), true};
  conv::Settings settings = group.conv.settings;
  settings.same_padding = false;
  settings.padding_before = settings.padding_after = {1, 1, 1};
  const Shape phases =
      conv::Geometry(filters.packed()->shape(), settings).output_shape(group.input.shape());
  View image = storage.temporary(shuffled(phases, 2), group.type, channels_last(rank));
  const bool is_direct = can_store_shuffled(*filters.packed(), 2);
  const View output = is_direct ? before_shuffle(image, phases, 2)
                                : storage.temporary(phases, group.type, channels_last(rank));
  actions.push_back(convolve(group, filters, settings, output, shuffle.phases));
  if (!is_direct) copies.shuffle(shuffle, output, image);
  for (int axis = 2; axis < rank; ++axis) image = image.sliced(axis, {1, group.shape[axis]});
  return image;
}

// Gives a prologue's operand with no gaps between its channels, which lie along `axis`.
View with_contiguous_channels(const View& operand, int axis, Storage& storage,
                              const Copies& copies) {
  const int64_t stride = operand.tensor.strides[axis];
  if (stride == 0 || stride == 1) return operand;
  View values = operand;
  for (int i = 0; i < operand.shape().rank; ++i) {
    if (operand.tensor.strides[i] == 0) values = values.sliced(i, {0, 1});
  }
  const View copy = storage.temporary(values.shape(), Type::f32, kRowMajor);
  copies.copy(values, copy);
  return copy.broadcast_to(operand.shape());
}

// Leaves the group with the pooled input. Pooling has no prologue, so that takes a pass of its own.
void average_first(ConvGroup& group, Storage& storage, std::vector<Action>& actions) {
  const Cpu& cpu = group.conv.filters->packed()->cpu();
  const auto append = [&](Action action, const Shape& shape) {
    action.input = group.input;
    action.output = group.input = storage.temporary(shape, Type::f32, channels_last(shape.rank));
    actions.push_back(std::move(action));
  };
  if (Chain& prologue = group.prologue; !prologue.post_ops.empty()) {
    const auto map = std::make_shared<map::Map>(std::exchange(prologue.post_ops, {}), cpu);
    append({map, {}, {}, std::exchange(prologue.operands, {}), Overwrites::input_or_operands},
           Shape(group.input.shape()));
  }
  const pool::Settings& settings = *group.group.average;
  append({std::make_shared<pool::Layer>(settings, std::vector<PostOpSetting>(), cpu), {}, {}},
         pool::output_shape(settings, group.input.shape()));
  group.shape = pool::output_shape(settings, group.shape);
}

// An empty image may have been padded by a node that is now the layer's padding. Layers take no
// such image, so one pixel of that padding becomes the input, which no prologue may change.
void read_padding_alone(ConvGroup& group, conv::Settings& settings) {
  Shape& shape = group.input.tensor.shape;
  for (int axis = 0; axis < shape.rank - 2; ++axis) {
    if (shape[axis + 2] > 0) continue;
    shape.extents[axis + 2] = 1;
    --(settings.padding_before[axis] > 0 ? settings.padding_before : settings.padding_after)[axis];
  }
  group.input = zeros_like(group.input);
  group.prologue.post_ops.clear();
  group.prologue.operands.clear();
}

}  // namespace

View lower_convolution(ConvGroup group, Storage& storage, const Copies& copies,
                       std::vector<Action>& actions) {
  if (group.group.average != nullptr) average_first(group, storage, actions);
  conv::Settings settings = group.conv.settings;
  if (group.input.shape().elements() == 0) read_padding_alone(group, settings);
  const int channel_axis = group.conv.is_linear ? group.shape.rank - 1 : 1;
  for (View& operand : group.prologue.operands) {
    operand = with_contiguous_channels(operand, channel_axis, storage, copies);
  }
  if (group.group.doubles) return lower_doubling(group, storage, copies, actions);
  const node::Conv& conv = group.conv;
  const Chain& chain = group.chain;
  if (!conv.filters) {
    refuse("its input has shape ", group.input.shape(),
           ", which is too long for the resize before it to double exactly");
  }
  const Order order = conv.is_linear ? kRowMajor : channels_last(group.shape.rank);
  const View result = storage.place(group.group.last(), chain.layout_for(order));
  const View output = chain.shuffle != nullptr
                          ? before_shuffle(result, group.shape, chain.shuffle->factor)
                          : chain.seen_by_head(result);
  actions.push_back(convolve(group, *conv.filters, settings, output));
  return result;
}

}  // namespace tilefold::impl::network
