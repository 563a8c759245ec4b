// Writes a group's links as post-ops, and shows their tensors in the axes of the group's head.
#pragma once

#include "network/planning/fusion.hpp"

namespace tilefold::impl::network {

class Chain {
 public:
  // `views` has those of the values that are already placed.
  Chain(std::span<const Link> links, const std::vector<Node>& nodes, const Shapes& shapes,
        const std::vector<View>& views);

  // Gives the layout of the last value in which the head's has this one.
  Order layout_for(const Order& order) const;

  // Gives a view of the last value in the head's axes.
  View seen_by_head(const View& view) const { return view.permuted(inverse(axes_)); }

  std::vector<PostOpSetting> post_ops;
  std::vector<View> operands;  // Each has the shape of the value that it meets.
  const node::Shuffle* shuffle = nullptr;
  Quantization quantization;  // Of the result.

 private:
  void add(PostOpKind kind, const View& operand, const Shape& shape);

  Order axes_ = kRowMajor;  // Axis i of the running value is axes_[i] of the head's.
};

}  // namespace tilefold::impl::network
