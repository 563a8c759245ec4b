#include "network/graph/rewrite.hpp"

#include <map>
#include <numeric>

#include "network/graph/building.hpp"

namespace tilefold::impl::network {
namespace {

// y = x * scale + shift, for each channel.
struct ChannelLine {
  std::vector<double> scale;
  std::vector<double> shift;
};

bool is_relu(const Node& node) {
  const auto* op = node.as<node::Apply>();
  return op != nullptr && (op->kind == PostOpKind::relu || op->kind == PostOpKind::clip) &&
         op->alpha == 0;
}

class Rewriter {
 public:
  explicit Rewriter(const Graph& graph) : program_{graph.nodes(), graph.outputs()} {
    std::iota(stand_ins_.begin(), stand_ins_.end(), 0);
  }

  Program finish() && {
    for (Id id = 0; id < std::ssize(nodes_); ++id) {
      if (readers_[id] == 0) continue;
      for (Id& input : nodes_[id].inputs) input = stand_ins_[input];
      rewrite(id);
    }
    for (Id& output : program_.outputs) output = stand_ins_[output];
    readers_ = counted_readers();
    for (Id id = 0; id < std::ssize(nodes_); ++id) {
      Node& node = nodes_[id];
      if (readers_[id] == 0) {
        node.op = node::Literal{};  // This frees what it held.
      } else if (auto* conv = node.as<node::Conv>()) {
        conv->settings.follows_relu = is_relu(nodes_[node.inputs[0]]);
        add_doubling(*conv, nodes_[node.inputs[0]]);  // It takes the filters as they end up.
      }
    }
    return std::move(program_);
  }

 private:
  std::vector<int> counted_readers() const {
    return count_readers(nodes_.size(), program_.outputs,
                         [&](Id id) { return std::span(nodes_[id].inputs); });
  }

  void rewrite(Id id) {
    Node& node = nodes_[id];
    if (node.is<node::Matmul>()) make_linear(node);
    if (node.is<node::Conv>()) fold_padding(node);
    if (node.is<node::Shuffle>()) put_phases_first(node);
    if (!node.is<node::Apply, node::Normalize>()) return;
    for (size_t side = 0; side < node.inputs.size(); ++side) {
      if (fold_into_conv(id, side) || join_gate(node, side)) return;
    }
  }

  // Gives the value's operation, if it is of this kind and has one reader.
  template <class Kind>
  Kind* only_read(Id id) {
    return readers_[id] == 1 ? nodes_[id].as<Kind>() : nullptr;
  }

  const Tensor* constant_of(Id id) const {
    const auto* literal = nodes_[id].as<node::Literal>();
    return literal != nullptr ? &literal->constant->tensor : nullptr;
  }

  void make_linear(Node& node) {
    const auto* literal = nodes_[node.inputs[1]].as<node::Literal>();
    constexpr int64_t kMostChannels = 1 << 24;  // A convolution's limit.
    if (literal == nullptr || literal->shape.rank != 2 || literal->shape.elements() == 0 ||
        std::ranges::max(literal->shape.extents) > kMostChannels) {
      return;
    }
    const View matrix{.tensor = literal->constant->tensor};
    const Tensor weights = as_linear_weights(matrix.permuted({1, 0, 2, 3, 4}).tensor);
    std::shared_ptr<Filters>& filters = filters_of_matrices_[node.inputs[1]];
    if (!filters) filters = std::make_shared<Filters>(literal->constant, weights, conv::Settings{});
    node.op =
        node::Conv{.weights = weights.shape, .settings = {}, .filters = filters, .is_linear = true};
    node.inputs.pop_back();
  }

  void fold_padding(Node& node) {
    node::Conv& conv = std::get<node::Conv>(node.op);
    const Id padded = node.inputs[0];
    const auto* pad = only_read<node::Pad>(padded);
    if (pad == nullptr || pad->mode != node::Pad::Mode::zero || conv.is_linear ||
        conv.settings.transposed || conv.settings.same_padding || is_integer(nodes_[padded].type)) {
      return;
    }
    conv::Settings settings = conv.settings;
    for (int axis = 0; axis < node.rank; ++axis) {
      for (const bool is_after : {false, true}) {
        const Size& size = (is_after ? pad->after : pad->before)[axis];
        if (!size.is_plain() || size.number < 0 || size.number > (axis < 2 ? 0 : 1 << 16)) return;
        if (axis < 2) continue;
        int64_t& total = (is_after ? settings.padding_after : settings.padding_before)[axis - 2];
        if ((total += size.number) > std::numeric_limits<int32_t>::max()) return;
      }
    }
    conv.settings = settings;
    node.inputs = nodes_[padded].inputs;
    node.absorbed.push_back(padded);
  }

  // Gives a constant's value for each channel of a convolution's result, if it varies by no more.
  std::optional<std::vector<double>> by_channel(Id operand, const Node& result) const {
    const node::Conv& conv = std::get<node::Conv>(result.op);
    const Tensor* const constant = constant_of(operand);
    if (constant == nullptr || constant->shape.rank > result.rank) return std::nullopt;
    const int64_t count = constant->shape.elements();
    const int axis = conv.is_linear ? result.rank - 1 : 1;
    if (count == 1) return std::vector(conv.channels(), values_of(*constant)[0]);
    if (count != conv.channels() || with_rank(constant->shape, result.rank)[axis] != count) {
      return std::nullopt;
    }
    return values_of(*constant);
  }

  // Gives the line that a node applies to its input at `side`, which is a convolution's result.
  std::optional<ChannelLine> line_of(const Node& node, size_t side) const {
    const Node& result = nodes_[node.inputs[side]];
    const node::Conv& conv = std::get<node::Conv>(result.op);
    const int64_t channels = conv.channels();
    ChannelLine line{std::vector(channels, 1.0), std::vector(channels, 0.0)};
    const auto* apply = node.as<node::Apply>();
    if (apply == nullptr) {
      const Tensor* const coefficients = constant_of(node.inputs[1]);
      if (coefficients == nullptr || (conv.is_linear && result.rank != 2)) return std::nullopt;
      const std::vector values = values_of(*coefficients);
      for (int64_t i = 0; i < channels; ++i) {
        line.scale[i] = values[channels + i];
        line.shift[i] = values[2 * channels + i] - values[i] * line.scale[i];
      }
      return line;
    }
    if (apply->kind == PostOpKind::linear) {
      return ChannelLine{std::vector<double>(channels, apply->alpha),
                         std::vector<double>(channels, apply->beta)};
    }
    const bool subtracts = apply->kind == PostOpKind::sub && side == 0;
    if (apply->kind != PostOpKind::add && apply->kind != PostOpKind::mul && !subtracts)
      return std::nullopt;
    const auto values = by_channel(node.inputs[1 - side], result);
    if (!values) return std::nullopt;
    (apply->kind == PostOpKind::mul ? line.scale : line.shift) = *values;
    if (subtracts) std::ranges::transform(line.shift, line.shift.begin(), std::negate());
    return line;
  }

  bool fold_into_conv(Id id, size_t side) {
    const Id result = nodes_[id].inputs[side];
    auto* const conv = only_read<node::Conv>(result);
    if (conv == nullptr || nodes_[result].type != nodes_[id].type) return false;
    std::optional line = line_of(nodes_[id], side);
    if (!line) return false;
    for (size_t i = 0; i < conv->bias.size(); ++i) line->shift[i] += conv->bias[i] * line->scale[i];
    const auto fits = [](double shift) { return std::abs(shift) < 0x1p100; };
    if (!std::ranges::all_of(line->shift, fits)) return false;
    if (std::ranges::count(line->scale, 1.0) < conv->channels()) {
      if (conv->is_linear || !conv->filters->is_plain_f32()) return false;
      const auto scaled = conv->filters->scaled(line->scale);
      if (!scaled) return false;
      conv->filters = scaled;
    }
    conv->bias = std::move(line->shift);
    nodes_[result].absorbed.push_back(id);
    readers_[result] = readers_[id];
    stand_ins_[id] = result;
    return true;
  }

  // Joins x * gate(x), where the gate is at `side`.
  bool join_gate(Node& node, size_t side) {
    const auto* product = node.as<node::Apply>();
    if (product == nullptr || product->kind != PostOpKind::mul) return false;
    const auto* gate = only_read<node::Apply>(node.inputs[side]);
    if (gate == nullptr) return false;
    std::vector<Id> parts{node.inputs[side]};
    node::Apply joined = *gate;
    if (gate->kind == PostOpKind::logistic) {
      joined = {PostOpKind::swish, 1};
    } else if (gate->kind == PostOpKind::hardsigmoid) {
      joined.kind = PostOpKind::hardswish;
    } else if (gate->kind == PostOpKind::tanh) {
      parts.push_back(nodes_[parts[0]].inputs[0]);
      const auto* inner = only_read<node::Apply>(parts[1]);
      if (inner == nullptr || inner->kind != PostOpKind::soft_relu || inner->alpha != 1)
        return false;
      joined = {PostOpKind::mish};
    } else {
      return false;
    }
    const Id x = node.inputs[1 - side];
    if (nodes_[parts.back()].inputs[0] != x) return false;
    node.op = joined;
    node.inputs = {x};
    node.absorbed = parts;
    --readers_[x];
    return true;
  }

  // Post-ops without operands may lie between the two, since they treat all channels alike.
  void put_phases_first(Node& node) {
    node::Shuffle& shuffle = std::get<node::Shuffle>(node.op);
    Id source = node.inputs[0];
    while (only_read<node::Apply>(source) != nullptr && nodes_[source].inputs.size() == 1) {
      source = nodes_[source].inputs[0];
    }
    auto* const conv = only_read<node::Conv>(source);
    if (shuffle.has_phases_first || conv == nullptr || !is_ordinary(*conv)) return;
    conv->filters = conv->filters->with_phases_first(shuffle.phases);
    const std::vector bias = conv->bias;
    for (int64_t i = 0; i < std::ssize(bias); ++i) {
      conv->bias[i % shuffle.phases * (std::ssize(bias) / shuffle.phases) + i / shuffle.phases] =
          bias[i];
    }
    shuffle.has_phases_first = true;
  }

  // A resize to given sizes may or may not double, so then both kinds of filters stay.
  static void add_doubling(node::Conv& conv, const Node& input) {
    const auto* resize = input.as<node::Resize>();
    const int axes = input.rank - 2;
    if (resize == nullptr || !is_ordinary(conv) || conv.channels() > 1 << 20 ||
        !resize::repeats_when_doubling(resize->settings, axes)) {
      return;
    }
    const conv::Settings& settings = conv.settings;
    bool always_doubles = true;
    for (int axis = 0; axis < axes; ++axis) {
      const double scale = resize->settings.scales[axis];
      const bool keeps_size = settings.same_padding || (settings.padding_before[axis] == 1 &&
                                                        settings.padding_after[axis] == 1);
      if ((scale != 2 && scale != 0) || conv.weights[axis + 2] != 3 || !keeps_size ||
          settings.stride[axis] != 1 || settings.dilation[axis] != 1) {
        return;
      }
      always_doubles = always_doubles && scale == 2;
    }
    conv.doubling_filters = conv.filters->for_doubled_input();
    conv.undoubled = input.inputs[0];
    if (conv.doubling_filters && always_doubles) conv.filters.reset();
  }

  static bool is_ordinary(const node::Conv& conv) {
    return !conv.is_linear && !conv.settings.transposed && conv.settings.groups == 1 &&
           conv.filters->is_plain_f32();
  }

  Program program_;
  std::vector<Node>& nodes_ = program_.nodes;
  std::vector<int> readers_ = counted_readers();
  std::map<Id, std::shared_ptr<Filters>> filters_of_matrices_;  // So that each is packed once.
  std::vector<Id> stand_ins_ =
      std::vector<Id>(nodes_.size());  // The node that has each one's value.
};

}  // namespace

Program rewrite(const Graph& graph) {
  const KernelFloatMode mode(Denormals::kept);
  return Rewriter(graph).finish();
}

void Program::pack(const Cpu& cpu) const {
  for (const Node& node : nodes) {
    const auto* conv = node.as<node::Conv>();
    if (conv == nullptr) continue;
    if (conv->doubling_filters) conv->doubling_filters->pack(cpu);
    if (conv->filters) conv->filters->pack(cpu);
  }
}

}  // namespace tilefold::impl::network
