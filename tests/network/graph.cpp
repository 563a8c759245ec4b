#include "tests/network/graph.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "reference/conv.hpp"
#include "reference/lrn.hpp"
#include "reference/norm.hpp"
#include "reference/number_type.hpp"
#include "reference/pool.hpp"
#include "reference/post_ops.hpp"
#include "reference/rearrange.hpp"
#include "reference/softmax.hpp"
#include "reference/sums.hpp"

namespace tilefold::graphs {
namespace {

using reference::element_count;
using reference::Estimate;
using reference::Expected;

constexpr float kByteScale = 0.02F;

int32_t zero_point_of(Type type) { return type == Type::u8 ? 120 : type == Type::s8 ? -3 : 0; }
double scale_of(Type type) { return is_float(type) ? 1 : kByteScale; }

Quantization quantization_of(Type type) {
  return is_float(type) ? Quantization{} : Quantization{kByteScale, zero_point_of(type)};
}

Dense real_values(const View& stored, Type type) {
  return {stored.shape, [&](const Index& index) {
            return (stored[index] - zero_point_of(type)) * scale_of(type);
          }};
}

Estimate estimate_of(const Expected& x) {
  return {x.value, std::max(x.high - x.value, x.value - x.low)};
}

Formula within(double relative, const Shape& shape, const reference::Elements& elements) {
  return {shape, [=](const Index& index) {
            const double value = elements(index);
            return Estimate{value, relative * std::abs(value)};
          }};
}

// Without an operand, `y` is the input again.
Formula post_op_of(const PostOp& op, const View& x, const View& y) {
  const Shape shape = reference::broadcast_shape(x.shape, y.shape);
  return {shape, [step = reference::ReferencePostOp{op.kind, op.alpha, op.beta},
                  a = broadcast_to(x, shape), b = broadcast_to(y, shape)](const Index& index) {
            return estimate_of(apply_post_op(step, Expected::around(a[index]), b[index]));
          }};
}

std::string name_of(int32_t post_op) {
  return std::string(detail::row_of(detail::PostOpKind{post_op})->name);
}

std::string text_of(const Shape& shape) {
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : ",") + std::to_string(extent);
  return "(" + text + ")";
}

std::vector<Size> sizes_of(const Shape& numbers) { return {numbers.begin(), numbers.end()}; }

std::vector<Size> extents_of(Value x, int first) {
  std::vector<Size> extents;
  for (int axis = first; axis < x.rank(); ++axis) extents.push_back(x.extent(axis));
  return extents;
}

reference::ConvShape windows_of(const Shape& input, const ConvSpec& spec) {
  reference::ConvShape shape{.batch = input[0],
                             .groups = spec.groups,
                             .input_channels = input[1],
                             .output_channels = spec.channels > 0 ? spec.channels : input[1],
                             .transposed = spec.transposed};
  for (size_t i = 2; i < input.size(); ++i) {
    reference::ConvAxis axis{input[i], 0, spec.kernel, spec.stride, spec.dilation};
    axis.padding = spec.padding.value_or(axis.window() / 2);
    axis.output = spec.transposed
                      ? (axis.input - 1) * axis.stride + axis.window() - 2 * axis.padding
                      : (axis.input + 2 * axis.padding - axis.window()) / axis.stride + 1;
    shape.axes.push_back(axis);
  }
  return shape;
}

}  // namespace

Dense::Dense(const Shape& shape, const std::function<double(const Index&)>& element)
    : values_(std::make_shared<std::vector<float>>()) {
  values_->reserve(element_count(shape));
  reference::for_each_index(
      shape, [&](const Index& index) { values_->push_back(static_cast<float>(element(index))); });
  view_ = {values_->data(), shape, Shape(shape.size(), 1)};
  for (size_t axis = shape.size(); axis-- > 1;) {
    view_.strides[axis - 1] = view_.strides[axis] * shape[axis];
  }
}

double Dense::peak() const {
  float largest = 0;
  for (const float value : *values_) largest = std::max(largest, std::abs(value));
  return largest;
}

std::vector<std::byte> Dense::bytes_as(Type type) const {
  const size_t size = reference::number_type(int32_t(type)).bytes;
  std::vector<std::byte> bytes(size * values_->size());
  for (size_t i = 0; i < values_->size(); ++i) {
    reference::store_number(int32_t(type), &bytes[i * size], (*values_)[i]);
  }
  return bytes;
}

bool is_float(Type type) { return !reference::number_type(int32_t(type)).is_integer(); }

double round_to(Type type, double value) {
  return reference::round_to(int32_t(type), static_cast<float>(value));
}

std::vector<Value> Graph::build(Network& network) const {
  std::vector<Value> values;
  for (const Node& node : nodes_) {
    Node::Values inputs;
    for (const Id input : node.inputs) inputs.push_back(values[input]);
    network.label("%" + std::to_string(values.size()));
    values.push_back(node.add(network, inputs));
  }
  for (const Id output : outputs_) network.output(values[output]);
  return values;
}

std::string Graph::text() const {
  std::ostringstream out;
  for (Id id = 0; id < nodes_.size(); ++id) {
    out << '%' << id << " = " << nodes_[id].name;
    for (const Id input : nodes_[id].inputs) out << " %" << input;
    out << " : " << reference::number_type(int32_t(type(id))).name << text_of(shape(id))
        << (std::ranges::count(outputs_, id) > 0 ? " output\n" : "\n");
  }
  return out.str();
}

Id Graph::add(Node node) {
  Node::Views inputs;
  for (const Id input : node.inputs) inputs.push_back(nodes_[input].values.view());
  const Formula formula = node.formula(inputs);
  node.values = {formula.shape,
                 [&](const Index& index) { return round_to(node.type, formula.at(index).value); }};
  nodes_.push_back(std::move(node));
  return nodes_.size() - 1;
}

template <class Add, class Compute>
Id Graph::add_unary(const std::string& name, Id x, bool rounds, const Add& add_to,
                    const Compute& compute) {
  return add({name,
              {x},
              type(x),
              [=](Network& network, const Node::Values& in) { return add_to(network, in[0]); },
              [=](const Node::Views& in) { return compute(in[0]); },
              rounds});
}

Dense Graph::draw(const Shape& shape, double centre, double reach, Type type) {
  return {shape, [&](const Index&) { return round_to(type, centre + reach * parameters_.real()); }};
}

Id Graph::input(const Shape& shape, Type type, double centre, double reach) {
  Random random = Random::stream(seed_, nodes_.size());
  const Dense values(shape, [&](const Index&) {
    return round_to(type, (centre + reach * random.real()) / scale_of(type) + zero_point_of(type));
  });
  inputs_.push_back(nodes_.size());
  return add({"input",
              {},
              type,
              [=](Network& network, const Node::Values&) {
                return network.input(static_cast<int>(shape.size()), type);
              },
              [=](const Node::Views&) { return copy_of(values.view()); },
              false});
}

Id Graph::constant(const Shape& shape, Type type) {
  const Dense values = draw(shape, 0, 1, type);
  return add({"constant",
              {},
              type,
              [=](Network& network, const Node::Values&) {
                return network.constant({{values.bytes_as(type).data(), type}, shape});
              },
              [=](const Node::Views&) { return copy_of(values.view()); },
              false});
}

Id Graph::conv(Id x, const ConvSpec& spec) {
  const Type stored = type(x);
  const bool is_int8 = !is_float(stored);
  const Type weight_type = is_int8 ? Type::s8 : stored;
  const reference::ConvShape windows = windows_of(shape(x), spec);
  const double reach = std::sqrt(3 / static_cast<double>(windows.terms()));
  const Dense weights = draw(windows.weights(), 0, is_int8 ? 127 : reach, weight_type);
  const Dense bias = draw({windows.output_channels}, 0, spec.has_bias ? 0.5 : 0);
  const Dense scales =
      is_int8 ? draw(bias.shape(), reach / 127, reach / 400) : draw(bias.shape(), 1, 0);

  const auto add_to = [=](Network& network, const Node::Values& in) {
    const ConvOptions options{.stride = spec.stride,
                              .padding = windows.axes[0].padding,
                              .dilation = spec.dilation,
                              .groups = spec.groups,
                              .transposed = spec.transposed,
                              .algorithm = spec.algorithm,
                              .post_ops = std::vector(spec.has_relu ? 1 : 0, PostOp::relu())};
    return network.conv(
        in[0], {{weights.bytes_as(weight_type).data(), weight_type}, weights.shape()},
        spec.has_bias ? std::optional(bias.tensor()) : std::nullopt, options,
        quantization_of(stored), is_int8 ? Quantization{scales.values()} : Quantization{});
  };
  // A filter has a length of about 1, so Winograd's error is a share of the inputs' size.
  const auto formula = [=](const Node::Views& in) {
    const Dense real = real_values(in[0], stored);
    const double slack = (spec.algorithm == Algorithm::direct ? 4e-6 : 5e-5) * real.peak() + 1e-7;
    return Formula{windows.output(), [=](const Index& index) {
                     const double sum = conv_output(windows, real.view(), weights.view(), index);
                     const double value = sum * scales.values()[index[1]] + bias.values()[index[1]];
                     return Estimate{spec.has_relu ? std::max(value, 0.0) : value, slack};
                   }};
  };
  std::ostringstream name;
  name << (spec.transposed ? "conv transposed" : "conv") << " k" << spec.kernel << " s"
       << spec.stride << " d" << spec.dilation << " p" << windows.axes[0].padding << " g"
       << spec.groups;
  return add({name.str(), {x}, is_int8 ? Type::f32 : stored, add_to, formula});
}

Id Graph::linear(Id x, int64_t outputs) {
  const int64_t inputs = shape(x).back();
  const Dense weights = draw({outputs, inputs}, 0, std::sqrt(3 / static_cast<double>(inputs)));
  const Dense bias = draw({outputs}, 0, 0.5);
  return add_unary(
      "dense", x, true,
      [=](Network& network, Value in) {
        return network.linear(in, weights.tensor(), bias.tensor());
      },
      [=](const View& in) {
        Shape shape = in.shape;
        shape.back() = outputs;
        return Formula{shape, [=](Index index) {
                         int64_t& place = index[shape.size() - 1];
                         const int64_t output = std::exchange(place, 0);
                         Estimate sum{bias.values()[output], 1e-7};
                         for (; place < inputs; ++place) {
                           const double term = double{in[index]} * weights.view()[{output, place}];
                           sum = {sum.value + term, sum.slack + 1e-6 * std::abs(term)};
                         }
                         return sum;
                       }};
      });
}

Id Graph::matmul(Id left, Id right) {
  return add({"matmul",
              {left, right},
              type(left),
              [](Network& network, const Node::Values& in) { return network.matmul(in[0], in[1]); },
              [](const Node::Views& in) { return matmul_of(in[0], in[1]); }});
}

Id Graph::pool(Id x, PoolKind kind, int64_t window, int64_t stride) {
  const reference::ConvShape windows = windows_of(shape(x), {.kernel = window, .stride = stride});
  const reference::PoolReference pool{int32_t(kind), windows.axes};
  const double slack = kind == PoolKind::max ? 0 : 1e-6 * nodes_[x].values.peak();
  return add_unary(
      "pool", x, kind != PoolKind::max,
      [=](Network& network, Value in) {
        return network.pool(in, kind, window, {.stride = stride, .padding = window / 2});
      },
      [=](const View& in) {
        return Formula{windows.output(), [=](const Index& index) {
                         return Estimate{pool.total(in, index) / pool.divisor(index), slack};
                       }};
      });
}

Id Graph::lrn(Id x) {
  return add_unary(
      "lrn", x, true, [](Network& network, Value in) { return network.lrn(in, 5, {.alpha = 1}); },
      [](const View& in) {
        return within(2e-5, in.shape, [=](const Index& index) {
          return reference::LrnReference{.alpha = 1}.output(in, index);
        });
      });
}

Id Graph::softmax(Id x, int axis) {
  return add_unary(
      "softmax " + std::to_string(axis), x, true,
      [=](Network& network, Value in) { return network.softmax(in, axis); },
      [=](const View& in) {
        return within(1e-5, in.shape, softmax_of(in, axis < 0 ? in.shape.size() + axis : axis));
      });
}

Id Graph::apply(Id x, const PostOp& op) {
  return add_unary(
      name_of(op.kind), x, true, [=](Network&, Value in) { return in.apply(op); },
      [=](const View& in) { return post_op_of(op, in, in); });
}

Id Graph::apply(Id x, const PostOp& op, Id y) {
  return add({name_of(op.kind),
              {x, y},
              type(x),
              [=](Network&, const Node::Values& in) { return in[0].apply(op, in[1]); },
              [=](const Node::Views& in) { return post_op_of(op, in[0], in[1]); }});
}

Id Graph::apply_by_channel(Id x, int32_t kind) {
  Shape extents(shape(x).size() - 1, 1);
  extents[0] = shape(x)[1];
  const Dense operand = draw(extents, kind == TILEFOLD_POST_DIV ? 2 : 0, 1);
  return add_unary(
      name_of(kind) + " by channel", x, true,
      [=](Network&, Value in) {
        return in.apply({kind, 0, 0, operand.tensor()});
      },
      [=](const View& in) { return post_op_of({kind}, in, operand.view()); });
}

Id Graph::convert(Id x, Type to) {
  const Type from = type(x);
  return add({"convert",
              {x},
              to,
              [=](Network& network, const Node::Values& in) {
                return network.convert(in[0], to, quantization_of(from), quantization_of(to));
              },
              [=](const Node::Views& in) {
                return Formula{
                    in[0].shape, [=](const Index& index) {
                      const Expected real = dequantized(Expected::around(in[0][index]),
                                                        zero_point_of(from), scale_of(from));
                      return estimate_of(quantized(real, scale_of(to), zero_point_of(to)));
                    }};
              }});
}

Id Graph::norm(Id x, int32_t kind, int64_t groups, int axis, int axis_count) {
  const auto rank = static_cast<int>(shape(x).size());
  reference::NormReference norm{kind, groups, size_t((axis + rank) % rank), size_t(axis_count)};
  const Shape extents = norm.parameter_shape(shape(x));
  const std::vector<Dense> held{draw(extents, 0.3, 1), draw(extents, 0, 1), draw(extents, 0, 0.5),
                                draw(extents, 1, 0.5)};
  NormOptions options;
  if (parameters_.below(4) > 0) {
    norm.scale = held[0].view();
    options.scale = held[0].tensor();
  }
  if (parameters_.below(4) > 0) {
    norm.shift = held[1].view();
    options.shift = held[1].tensor();
  }
  norm.mean = held[2].view();
  norm.variance = held[3].view();
  const auto add_to = [=](Network& network, Value in) {
    switch (kind) {
      case TILEFOLD_NORM_BATCH:
        return network.batch_norm(in, held[2].tensor(), held[3].tensor(), options);
      case TILEFOLD_NORM_INSTANCE: return network.instance_norm(in, options);
      case TILEFOLD_NORM_GROUP: return network.group_norm(in, groups, options);
      case TILEFOLD_NORM_LAYER: return network.layer_norm(in, options, axis, axis_count);
      default: return network.rms_norm(in, options, axis, axis_count);
    }
  };
  const std::string name = std::array{"batch", "instance", "group", "layer", "rms"}.at(kind);
  return add_unary(name + " norm " + text_of({groups, axis, axis_count}), x, true, add_to,
                   [=](const View& in) { return norm.of(in); });
}

Id Graph::reduce(Id x, int32_t kind, const Shape& axes, bool keeps_axes) {
  const bool is_sum = kind == TILEFOLD_REDUCE_SUM;
  return add_unary((is_sum ? "sum " : "mean ") + text_of(axes), x, true,
                   [=](Network& network, Value in) {
                     return is_sum ? network.sum(in, axes, keeps_axes)
                                   : network.mean(in, axes, keeps_axes);
                   },
                   [=](const View& in) {
                     const Formula whole = reduction_of(in, kind, {axes.begin(), axes.end()});
                     std::vector<size_t> kept;
                     Shape shape;
                     for (size_t axis = 0; axis < in.shape.size(); ++axis) {
                       if (!keeps_axes && std::ranges::count(axes, int64_t(axis)) > 0) continue;
                       kept.push_back(axis);
                       shape.push_back(whole.shape[axis]);
                     }
                     return Formula{shape, [=](const Index& index) {
                                      Index place{};
                                      for (size_t i = 0; i < kept.size(); ++i)
                                        place[kept[i]] = index[i];
                                      return whole.at(place);
                                    }};
                   });
}

Id Graph::resize(Id x, const reference::ResizeReference& resize) {
  return add_unary(
      "resize " + text_of({resize.mode, resize.coordinates}), x,
      resize.mode == TILEFOLD_RESIZE_LINEAR,
      [=](Network& network, Value in) {
        return network.resize(in, {resize.scales, sizes_of(resize.sizes), ResizeMode(resize.mode),
                                   Coordinates(resize.coordinates)});
      },
      [=](const View& in) { return resize.of(in); });
}

Id Graph::resize_like(Id x, Id model, ResizeMode mode) {
  return add({"resize like",
              {x, model},
              type(x),
              [=](Network& network, const Node::Values& in) {
                return network.resize(in[0], {.sizes = extents_of(in[1], 2), .mode = mode});
              },
              [=](const Node::Views& in) {
                const Shape sizes(in[1].shape.begin() + 2, in[1].shape.end());
                return reference::ResizeReference{.mode = int32_t(mode), .sizes = sizes}.of(in[0]);
              }});
}

Id Graph::upsample(Id x) { return resize(x, {.scales = std::vector(shape(x).size() - 2, 2.0)}); }

Id Graph::concat(const std::vector<Id>& parts, int axis) {
  return add({"concat " + std::to_string(axis), parts, type(parts[0]),
              [=](Network& network, const Node::Values& in) { return network.concat(in, axis); },
              [=](const Node::Views& in) { return concat_of(in, axis); }, false});
}

Id Graph::slice(Id x, int axis, int64_t start, int64_t stop, int64_t step) {
  return add_unary(
      "slice " + text_of({axis, start, stop, step}), x, false,
      [=](Network& network, Value in) { return network.slice(in, axis, start, stop, step); },
      [=](const View& in) { return slice_of(in, axis, start, stop, step); });
}

Id Graph::part(Id x, int index, int count, int axis) {
  return add_unary(
      "part " + text_of({index, count, axis}), x, false,
      [=](Network& network, Value in) { return network.split(in, count, axis)[index]; },
      [=](const View& in) {
        const int64_t extent = in.shape[axis];
        const auto start = [&](int64_t i) {
          return extent / count * i + std::min(extent % count, i);
        };
        return slice_of(in, axis, start(index), start(index + 1), 1);
      });
}

Id Graph::pad(Id x, PadMode mode, const Shape& before, const Shape& after) {
  return add_unary(
      "pad " + std::to_string(int(mode)) + text_of(before) + text_of(after), x, false,
      [=](Network& network, Value in) {
        return network.pad(in, sizes_of(before), sizes_of(after), mode);
      },
      [=](const View& in) { return padding_of(in, int32_t(mode), before, after); });
}

Id Graph::pad_to_multiple(Id x, int64_t multiple) {
  return add_unary(
      "pad to a multiple", x, false,
      [=](Network& network, Value in) {
        return network.pad(in, {0}, {(Size(0) - in.extent(-1)) % multiple});
      },
      [=](const View& in) {
        const int64_t missing = (multiple - in.shape.back() % multiple) % multiple;
        return padding_of(in, TILEFOLD_PAD_ZERO, {0}, {missing});
      });
}

Id Graph::pixel_shuffle(Id x, int64_t factor, ShuffleOrder order) {
  return add_unary(
      "pixel shuffle " + text_of({factor, int64_t(order)}), x, false,
      [=](Network& network, Value in) { return network.pixel_shuffle(in, factor, order); },
      [=](const View& in) { return pixel_shuffle_of(in, factor, int32_t(order)); });
}

Id Graph::reshape(Id x, const Shape& shape) {
  return add_unary(
      "reshape", x, false,
      [=](Network& network, Value in) { return network.reshape(in, sizes_of(shape)); },
      [=](const View& in) {
        Shape whole = shape;
        std::ranges::replace(whole, -1,
                             element_count(in.shape) / std::max<int64_t>(-element_count(shape), 1));
        return reshape_of(in, whole);
      });
}

Id Graph::flatten(Id x) {
  return add_unary(
      "flatten", x, false,
      [](Network& network, Value in) {
        Size pixels = in.extent(2);
        for (const Size extent : extents_of(in, 3)) pixels = pixels * extent;
        return network.reshape(in, {in.extent(0), in.extent(1), pixels});
      },
      [](const View& in) {
        const Shape image(in.shape.begin() + 2, in.shape.end());
        return reshape_of(in, {in.shape[0], in.shape[1], element_count(image)});
      });
}

Id Graph::reshape_like(Id x, Id model) {
  return add({"reshape like",
              {x, model},
              type(x),
              [](Network& network, const Node::Values& in) {
                return network.reshape(in[0], extents_of(in[1], 0));
              },
              [](const Node::Views& in) { return reshape_of(in[0], in[1].shape); },
              false});
}

Id Graph::transpose(Id x, const Shape& axes) {
  return add_unary(
      "transpose " + text_of(axes), x, false,
      [=](Network& network, Value in) { return network.transpose(in, axes); },
      [=](const View& in) { return transpose_of(in, axes); });
}

}  // namespace tilefold::graphs
