#include "network/planning/fusion.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "kernels/common/epilogue.hpp"

namespace tilefold::impl::network {
namespace {

// A link is three post-ops at most, and a convolution adds a few of its own.
constexpr size_t kMostLinks = (kMaxPostOps - 4) / 3;

// A longer chain is no longer cheap to apply to a pixel several times.
constexpr size_t kMostPrologueLinks = 8;

bool is_pointwise(const node::Conv& conv) {
  return conv.weights.elements() == conv.weights[0] * conv.weights[1];
}

bool keeps_pixels(const node::Conv& conv) {
  const conv::Settings& settings = conv.settings;
  for (int axis = 0; axis < conv.weights.rank - 2; ++axis) {
    if (settings.stride[axis] > 1 || settings.padding_before[axis] + settings.padding_after[axis] +
                                             settings.output_padding[axis] >
                                         0)
      return false;
  }
  return is_pointwise(conv) && !conv.is_linear;
}

// Whether it is an average that leaves a constant image, such as a bias, as it is.
bool keeps_constants(const pool::Settings& pool, int axes) {
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t padding = std::max(pool.padding_before[axis], pool.padding_after[axis]);
    const bool skips_padding =
        pool.kind == pool::Kind::average && pool.dilation[axis] == 1 && padding < pool.window[axis];
    if (padding > 0 && !skips_padding) return false;
  }
  return pool.kind != pool::Kind::max && !pool.ceil_mode;
}

// A wide average would have evened out the rounding errors of a layer before it, but cannot do that
// for one after it.
bool is_small(const pool::Settings& pool, int axes) {
  return std::all_of(pool.window.begin(), pool.window.begin() + axes,
                     [](int64_t window) { return window == 1 || window == 2; });
}

class Fuser {
 public:
  Fuser(const Program& program, const Shapes& shapes)
      : nodes_(program.nodes),
        shapes_(shapes),
        readers_(
            count_readers(nodes_.size(), program.outputs, [&](Id id) { return reads_of(id); })) {}

  Schedule finish() && {
    for (Id id = 0; id < std::ssize(nodes_); ++id) {
      if (readers_[id] > 0 && !extend_a_group(id)) start_a_group(id);
    }
    Schedule schedule{{}, std::move(readers_)};
    for (OpenGroup* const group : ending_at_) {
      if (group != nullptr) schedule.groups.push_back(std::move(*group));
    }
    return schedule;
  }

 private:
  struct OpenGroup : Group {
    bool takes_links = false;
    bool is_transposed = false;
    bool is_shuffled = false;  // An operand's elements would no longer meet the right ones.
  };

  bool doubles(Id id) const {
    const auto* conv = nodes_[id].as<node::Conv>();
    if (conv == nullptr || !conv->doubling_filters) return false;
    Shape doubled = shapes_[conv->undoubled];
    for (int axis = 2; axis < doubled.rank; ++axis) doubled.extents[axis] *= 2;
    return doubled == shapes_[nodes_[id].inputs[0]];
  }

  std::span<const Id> reads_of(Id id) const {
    if (doubles(id)) return {&nodes_[id].as<node::Conv>()->undoubled, 1};
    return nodes_[id].inputs;
  }

  // Gives the group that ends in a value with just one reader.
  OpenGroup* feeding(Id value) const { return readers_[value] == 1 ? ending_at_[value] : nullptr; }

  void start_a_group(Id id) {
    const Node& node = nodes_[id];
    OpenGroup& group = groups_.emplace_back();
    ending_at_[id] = &group;
    if (node.is<node::Apply, node::Normalize>()) {
      group.links = {{id}};
      group.takes_links = true;
      return;
    }
    group.head = id;
    group.takes_links = node.is<node::Conv, node::Matmul, node::Pool>() && !is_integer(node.type);
    group.is_shuffled = group.doubles = doubles(id);
    if (node.is<node::Matmul>()) take_scores(group);
    if (const auto* conv = node.as<node::Conv>()) take_prologue(group, *conv);
  }

  void take_prologue(Group& group, const node::Conv& conv) {
    const Id input = reads_of(group.head)[0];
    const OpenGroup* const map = feeding(input);
    if (map == nullptr || map->head != kNoNode || map->links.size() > kMostPrologueLinks) return;
    // A prologue gives f32, which a layer of bf16 or int8 would multiply more slowly or not at all.
    const Type weights = (group.doubles ? conv.doubling_filters : conv.filters)->packed()->type();
    if (is_integer(weights) || (weights == Type::bf16 && nodes_[input].type == Type::bf16)) return;
    std::vector<Link> links = map->links;
    // A map may start from a value that it broadcasts, as in scale * x.
    Link& first = links.front();
    if (shapes_[nodes_[first.node].inputs[0]] != shapes_[first.node]) first.side = 1;
    const auto suits = [&](const Link& link) { return suits_prologue(conv, link); };
    if (!std::ranges::all_of(links, suits)) return;
    group.prologue = std::move(links);
    ending_at_[input] = nullptr;
  }

  bool suits_prologue(const node::Conv& conv, const Link& link) const {
    const Node& node = nodes_[link.node];
    if (node.is<node::Normalize>()) return !conv.is_linear;
    const auto* apply = node.as<node::Apply>();
    if (apply == nullptr || !can_apply({}, *apply, link)) return false;
    if (!is_simple({apply->kind, apply->alpha, apply->beta}) &&
        !repays_rereading(conv, shapes_[link.node]))
      return false;
    if (node.inputs.size() == 1) return true;
    const Id operand = node.inputs[1 - link.side];
    const Shape shape = with_rank(shapes_[operand], node.rank);
    const int64_t varying = conv.is_linear ? shape[node.rank - 1] : shape[0] * shape[1];
    return nodes_[operand].type == Type::f32 && shape.elements() == varying;
  }

  // A window's blocks overlap, so a prologue meets a pixel up to three times. For a costly function
  // that is slower than a pass of its own, unless many outputs share each value or one block holds
  // the image.
  static bool repays_rereading(const node::Conv& conv, const Shape& input) {
    constexpr int64_t kLeastOutputs = 64;
    constexpr int64_t kBlockPixels = 256;
    return is_pointwise(conv) || conv.channels() / conv.settings.groups >= kLeastOutputs ||
           input.elements() <= kBlockPixels * input[0] * input[1];
  }

  void take_scores(Group& group) {
    const Id weights = nodes_[group.head].inputs[0];
    const auto* softmax = nodes_[weights].as<node::Softmax>();
    if (softmax == nullptr || softmax->axis != nodes_[weights].rank - 1 ||
        feeding(weights) == nullptr)
      return;
    const Id last = nodes_[weights].inputs[0];
    OpenGroup* const scores = feeding(last);
    if (scores == nullptr || !nodes_[scores->main()].is<node::Matmul>() || scores->is_transposed ||
        !scores->scores.empty()) {
      return;
    }
    group.scores.push_back(std::move(*scores));
    ending_at_[weights] = ending_at_[last] = nullptr;
  }

  // Of two groups that could take a node, one with a head spares a pass, and the later keeps its
  // place in the order.
  bool extend_a_group(Id id) {
    const std::vector<Id>& inputs = nodes_[id].inputs;
    std::optional<Link> best;
    const auto merit = [&](const Link& link) {
      return std::pair(ending_at_[inputs[link.side]]->head != kNoNode, inputs[link.side]);
    };
    for (int side = 0; side < std::min<int64_t>(std::ssize(inputs), 2); ++side) {
      const OpenGroup* const group = feeding(inputs[side]);
      const Link link{id, side};
      if (group != nullptr && can_take(*group, link) && (!best || merit(link) > merit(*best)))
        best = link;
    }
    if (!best) return false;
    OpenGroup& group = *(ending_at_[id] = std::exchange(ending_at_[inputs[best->side]], nullptr));
    group.links.push_back(*best);
    if (const auto* pool = nodes_[id].as<node::Pool>()) group.average = &pool->settings;
    group.takes_links = !nodes_[id].is<node::Convert>();  // It must round.
    group.is_transposed = group.is_transposed || nodes_[id].is<node::Transpose>();
    group.is_shuffled = group.is_shuffled || nodes_[id].is<node::Shuffle>();
    return true;
  }

  bool can_take(const OpenGroup& group, const Link& link) const {
    if (!group.takes_links || group.links.size() == kMostLinks) return false;
    const Node& node = nodes_[link.node];
    const auto* conv = nodes_[group.main()].as<node::Conv>();
    const bool is_straight = !group.is_transposed && !group.is_shuffled;
    if (const auto* apply = node.as<node::Apply>()) return can_apply(group, *apply, link);
    if (node.is<node::Normalize>()) return link.side == 0 && !group.is_shuffled;
    if (node.is<node::Pool>())
      return conv != nullptr && group.links.empty() && can_go_first(link.node, *conv);
    if (node.is<node::Transpose>()) return !group.is_shuffled;
    if (const auto* shuffle = node.as<node::Shuffle>()) {
      return conv != nullptr && conv->filters && is_straight && shuffle->has_phases_first &&
             !conv->is_linear && conv->settings.groups == 1 && !conv->settings.transposed &&
             can_store_shuffled(*conv->filters->packed(), shuffle->factor);
    }
    const auto* convert = node.as<node::Convert>();
    if (convert == nullptr || !convert->of_input.view().empty()) return false;
    if (conv != nullptr && conv->filters && conv->filters->packed()->type() == Type::s8) {
      return is_straight && (convert->axis == 1 || convert->axis < 0) && node.type != Type::s32;
    }
    return convert->of_output.view().empty() && !is_integer(node.type);
  }

  // An average commutes with a 1x1 layer, which then has fewer pixels to multiply.
  bool can_go_first(Id id, const node::Conv& conv) const {
    constexpr int64_t kLeastOutputs = 32;  // With fewer, the layer costs little more than a pass.
    const Node& node = nodes_[id];
    const pool::Settings& pool = std::get<node::Pool>(node.op).settings;
    if (node.type != Type::f32 || !keeps_pixels(conv) || !keeps_constants(pool, node.rank - 2) ||
        !is_small(pool, node.rank - 2)) {
      return false;
    }
    const conv::LayerWeights& weights = *conv.filters->packed();
    return !is_integer(weights.type()) && weights.packed().finite() &&
           conv.channels() / conv.settings.groups >= kLeastOutputs &&
           2 * shapes_[id].elements() <= shapes_[node.inputs[0]].elements();
  }

  bool can_apply(const OpenGroup& group, const node::Apply& apply, const Link& link) const {
    const std::vector<Id>& inputs = nodes_[link.node].inputs;
    if (shapes_[inputs[link.side]] != shapes_[link.node]) return false;
    if (inputs.size() == 1) return true;
    if (group.is_shuffled && shapes_[inputs[1 - link.side]].elements() != 1) return false;
    return link.side == 0 || (apply.kind != PostOpKind::div && apply.kind != PostOpKind::prelu);
  }

  const std::vector<Node>& nodes_;
  const Shapes& shapes_;
  std::vector<int> readers_;
  std::deque<OpenGroup> groups_;
  std::vector<OpenGroup*> ending_at_ = std::vector<OpenGroup*>(nodes_.size());
};

}  // namespace

Schedule fuse(const Program& program, const Shapes& shapes) {
  return Fuser(program, shapes).finish();
}

bool can_store_shuffled(const conv::LayerWeights& weights, int64_t factor) {
  const int axes = weights.shape().rank - 2;
  const int64_t row = weights.shape()[0] / factor;
  return axes == 1 || (axes == 2 && Strides{.block = row}.has_wide_blocks() &&
                       row % weights.packed().panel_size() == 0);
}

}  // namespace tilefold::impl::network
