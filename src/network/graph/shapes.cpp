#include "network/graph/shapes.hpp"

namespace tilefold::impl::network {
namespace {

// Broadcasts all axes but the last `kept`, which it leaves as they are in `first`.
Shape broadcast_shapes(const Shape& first, const Shape& second, int kept = 0) {
  Shape shape = with_rank(first, std::max(first.rank, second.rank));
  const Shape other = with_rank(second, shape.rank);
  for (int axis = 0; axis < shape.rank - kept; ++axis) {
    if (shape[axis] == 1) shape.extents[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != shape[axis]) {
      refuse("its inputs have shapes ", first, " and ", second,
             ", but they must broadcast together");
    }
  }
  return shape;
}

void require_affine(const Affine& affine, const Shape& input, Range axes) {
  Shape wanted{static_cast<int>(axes.size())};
  std::copy_n(input.extents.begin() + axes.begin, axes.size(), wanted.extents.begin());
  for (const SharedConstant& each : {affine.scale, affine.shift}) {
    if (each && each->tensor.shape != wanted) {
      refuse("the scale or the shift has shape ", each->tensor.shape, ", but an input of shape ",
             input, " needs ", wanted);
    }
  }
}

int64_t compute(node::Arithmetic::Kind kind, int64_t left, int64_t right) {
  using enum node::Arithmetic::Kind;
  if (kind == min) return std::min(left, right);
  if (kind == max) return std::max(left, right);
  const Range allowed{1 - kHuge, kHuge};
  if (!allowed.contains(left) || !allowed.contains(right) ||
      (kind == mul && capped_product(std::abs(left), std::abs(right)) == kHuge)) {
    refuse("it takes ", left, " and ", right, ", but arithmetic on sizes must stay under 2^50");
  }
  if (kind == add) return left + right;
  if (kind == sub) return left - right;
  if (kind == mul) return left * right;
  if (right == 0) refuse("it divides ", left, " by 0");
  const int64_t remainder = (left % right + right) % right;
  return kind == mod ? remainder : (left - remainder) / right;
}

}  // namespace

// Gives one node's shape from those before it.
class Shapes::Rules {
 public:
  Rules(const Shapes& shapes, const Node& node, std::span<const Tensor> inputs)
      : shapes_(shapes), node_(node), inputs_(inputs) {}

  Shape operator()(const node::Input& op) const {
    const Tensor& given = inputs_[op.index];
    if (given.shape.rank != node_.rank || given.type != node_.type) {
      refuse("input ", op.index, " is ", given.type, " of shape ", given.shape, ", but it must be ",
             node_.type, " of rank ", node_.rank);
    }
    return given.shape;
  }

  Shape operator()(const node::Literal& op) const { return op.shape; }
  Shape operator()(const node::Lrn& /*op*/) const { return input(); }
  Shape operator()(const node::Softmax& /*op*/) const { return input(); }
  Shape operator()(const node::Pool& op) const { return pool::output_shape(op.settings, input()); }
  Shape operator()(const node::Transpose& op) const { return permuted(input(), op.axes); }
  Shape operator()(const node::Extent& op) const { return {0, {input()[op.axis]}}; }

  Shape operator()(const node::Arithmetic& op) const {
    return {0, {compute(op.kind, shapes_[op.left], shapes_[op.right])}};
  }

  Shape operator()(const node::Conv& op) const {
    if (!op.is_linear) return conv::Geometry(op.weights, op.settings).output_shape(input());
    const int last = node_.rank - 1;
    if (input()[last] != op.weights[1]) {
      refuse("the weights take ", op.weights[1],
             " inputs, so the last axis must be as long, but "
             "the input has shape ",
             input());
    }
    return with_extent(last, op.weights[0]);
  }

  Shape operator()(const node::Matmul& /*op*/) const {
    const Shape& right = input(1);
    if (input()[input().rank - 1] != right[right.rank - 2]) {
      refuse("its inputs have shapes ", input(), " and ", right,
             ", but they must be (..., M, K) and (..., K, N)");
    }
    Shape shape = broadcast_shapes(input(), right, 2);
    shape.extents[shape.rank - 1] = right[right.rank - 1];
    return shape;
  }

  Shape operator()(const node::Apply& /*op*/) const {
    return node_.inputs.size() == 1 ? input() : broadcast_shapes(input(), input(1));
  }

  Shape operator()(const node::Convert& op) const {
    if (op.axis >= 0) {
      op.of_input.view().require_counts(input()[op.axis], "the input");
      op.of_output.view().require_counts(input()[op.axis], "the output");
    }
    return input();
  }

  Shape operator()(const node::Statistics& op) const {
    if (op.groups > 0 && input()[1] % op.groups != 0) {
      refuse("groups is ", op.groups, ", but it must divide the channels of the input ", input());
    }
    require_affine(op.affine, input(), {1, 2});
    return {3, {3, input()[0], input()[1]}};
  }

  Shape operator()(const node::Normalize& /*op*/) const {
    if (input()[1] != input(1)[2]) {
      refuse("it has values for ", input(1)[2], " channels, but the input has shape ", input());
    }
    return input();
  }

  Shape operator()(const node::LayerNorm& op) const {
    require_affine(op.affine, input(), op.axes);
    return input();
  }

  Shape operator()(const node::Sum& op) const {
    Shape shape;
    for (int axis = 0; axis < input().rank; ++axis) {
      if (op.keeps_axes || !op.axes[axis])
        shape.extents[shape.rank++] = op.axes[axis] ? 1 : input()[axis];
    }
    return shape;
  }

  Shape operator()(const node::Resize& op) const {
    Shape shape = input();
    for (int axis = 0; axis < shape.rank - 2; ++axis) {
      const int64_t from = shape[axis + 2];
      const int64_t to = op.settings.scales[axis] == 0
                             ? shapes_[op.sizes[axis]]
                             : resize::scaled_extent(op.settings, axis, from);
      if (from == 0 || to < 1) {
        refuse("spatial axis ", axis, " of the input ", input(), " would become ", to,
               " long, but it must be at least 1 before and after");
      }
      shape.extents[axis + 2] = to;
    }
    return shape;
  }

  Shape operator()(const node::Concat& op) const {
    int64_t total = 0;
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      if (input(i) != with_extent(op.axis, input(i)[op.axis])) {
        refuse("input ", i, " has shape ", input(i), " and the first ", input(),
               ", but they may differ only on axis ", op.axis);
      }
      total = std::min(total + input(i)[op.axis], kHuge);
    }
    return with_extent(op.axis, total);
  }

  Shape operator()(const node::Slice& op) const {
    return with_extent(op.axis, shapes_.run_of(op, input()).count);
  }

  Shape operator()(const node::Pad& op) const {
    Shape shape = input();
    for (int axis = 0; axis < shape.rank; ++axis) {
      const int64_t before = std::clamp(shapes_[op.before[axis]], -kHuge, kHuge);
      const int64_t after = std::clamp(shapes_[op.after[axis]], -kHuge, kHuge);
      const int64_t kept = shape[axis] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
      const int64_t widest = std::max(before, after);
      const bool copies = widest > 0 && op.mode != node::Pad::Mode::zero;
      const int64_t needed = !copies ? 0 : op.mode == node::Pad::Mode::reflect ? widest + 1 : 1;
      if (kept < needed) {
        refuse("axis ", axis, " of the input ", input(), " is padded by ", before, " and ", after,
               ", but that needs ", needed, " of its elements to be left, not ", kept);
      }
      shape.extents[axis] += before + after;
    }
    return shape;
  }

  Shape operator()(const node::Shuffle& op) const {
    if (input()[1] % op.phases != 0) {
      refuse("a pixel becomes ", op.phases, ", but that must divide the channels of the input ",
             input());
    }
    Shape shape = with_extent(1, input()[1] / op.phases);
    for (int axis = 2; axis < shape.rank; ++axis) shape.extents[axis] *= op.factor;
    return shape;
  }

  Shape operator()(const node::Reshape& op) const {
    Shape wanted{node_.rank};
    for (int axis = 0; axis < wanted.rank; ++axis) wanted.extents[axis] = shapes_[op.shape[axis]];
    Shape shape = wanted;
    const auto open = std::ranges::find(shape.extents, -1);
    if (open != shape.extents.end()) *open = 1;
    const bool is_valid = std::ranges::min(shape.extents) >= 0;
    if (is_valid && open != shape.extents.end()) {
      if (shape.elements() == 0)
        refuse("the new shape is ", wanted, ", but beside a 0, -1 could be anything");
      *open = input().elements() / shape.elements();
    }
    if (!is_valid || shape.elements() != input().elements()) {
      refuse("the new shape is ", wanted, ", but it must have as many elements as the input ",
             input());
    }
    return shape;
  }

 private:
  const Shape& input(size_t index = 0) const { return shapes_[node_.inputs[index]]; }

  Shape with_extent(int axis, int64_t extent) const {
    Shape shape = input();
    shape.extents[axis] = extent;
    return shape;
  }

  const Shapes& shapes_;
  const Node& node_;
  std::span<const Tensor> inputs_;
};

Shapes::Shapes(const Graph& graph, std::span<const Tensor> inputs) {
  const KernelFloatMode mode;  // The caller's rounding must not sway a resized extent.
  shapes_.reserve(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    graph.naming(node.number, [&] {
      shapes_.push_back(std::visit(Rules(*this, node, inputs), node.op));
      validate_size({.shape = shapes_.back()}, "the result");
    });
  }
}

Run Shapes::run_of(const node::Slice& slice, const Shape& input) const {
  const int64_t extent = input[slice.axis];
  const int64_t lowest = slice.step > 0 ? 0 : -1;
  const auto place = [&](const Size& size) {
    const int64_t given = (*this)[size];
    return std::clamp(given < 0 ? given + extent : given, lowest, extent + lowest);
  };
  const int64_t start = place(slice.start);
  const int64_t length = slice.step > 0 ? place(slice.stop) - start : start - place(slice.stop);
  return {start, ceil_div(std::max<int64_t>(length, 0), std::abs(slice.step)), slice.step};
}

}  // namespace tilefold::impl::network
