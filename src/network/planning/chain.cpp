#include "network/planning/chain.hpp"

namespace tilefold::impl::network {
namespace {

// Gives one of a norm's three coefficients, of (3, N, C), with the axes of (N, C, spatial...).
View coefficient(const View& all, int64_t index, int rank) {
  View view = all.sliced(0, {index, 1});
  view.tensor.shape = with_rank({}, rank);
  view.tensor.strides = {};
  for (int axis = 0; axis < 2; ++axis) {
    view.tensor.shape.extents[axis] = all.shape()[axis + 1];
    view.tensor.strides[axis] = all.tensor.strides[axis + 1];
  }
  return view;
}

}  // namespace

Chain::Chain(std::span<const Link> links, const std::vector<Node>& nodes, const Shapes& shapes,
             const std::vector<View>& views) {
  for (const auto& [id, side] : links) {
    const Node& node = nodes[id];
    if (const auto* apply = node.as<node::Apply>()) {
      if (node.inputs.size() == 1) {
        post_ops.push_back({apply->kind, apply->alpha, apply->beta});
        continue;
      }
      const bool is_subtracted = apply->kind == PostOpKind::sub && side == 1;
      if (is_subtracted) post_ops.push_back({PostOpKind::linear, -1, -0.F});
      add(is_subtracted ? PostOpKind::add : apply->kind, views[node.inputs[1 - side]], shapes[id]);
    } else if (node.is<node::Normalize>()) {
      int64_t index = 0;
      for (const PostOpKind kind : {PostOpKind::sub, PostOpKind::mul, PostOpKind::add}) {
        add(kind, coefficient(views[node.inputs[1]], index++, node.rank), shapes[id]);
      }
    } else if (const auto* transpose = node.as<node::Transpose>()) {
      const Order before = axes_;
      std::ranges::transform(transpose->axes, axes_.begin(),
                             [&](int axis) { return before[axis]; });
    } else if (const auto* convert = node.as<node::Convert>()) {
      quantization = convert->of_output.view();
    } else {
      shuffle = node.as<node::Shuffle>();
    }
  }
}

void Chain::add(PostOpKind kind, const View& operand, const Shape& shape) {
  post_ops.push_back({kind});
  operands.push_back(seen_by_head(operand.broadcast_to(shape)));
}

Order Chain::layout_for(const Order& order) const {
  const Order places = inverse(axes_);
  Order layout;
  std::ranges::transform(order, layout.begin(), [&](int axis) { return places[axis]; });
  return layout;
}

}  // namespace tilefold::impl::network
