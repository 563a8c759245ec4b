// Norms that exporters write in pieces. Each is found from its last node.
#include <algorithm>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

// Reshape to (N, groups, rest), InstanceNormalization, and Reshape back.
void recognise_group_norm(Node& last) {
  Node* norm = piece(last.input(), "InstanceNormalization", &last);
  Node* first = norm == nullptr ? nullptr : piece(norm->input(), "Reshape", norm);
  if (first == nullptr || !norm->input(1).is_fixed() || !norm->input(2).is_fixed()) return;
  const Edge& x = first->input();
  const Numbers& grouped = norm->input().shape();
  if (x.rank() < 2 || !are_same(last.output().shape(), x.shape()) || !grouped[0].is(x.shape()[0])) {
    return;
  }
  const Number& channels = x.shape()[1];
  const int64_t groups = grouped[1].guess();
  if (!grouped[1].is_sure() || groups < 1 || !channels.is_sure() ||
      channels.guess() % groups != 0 || !are_same(norm->input(1).shape(), {groups}) ||
      !are_same(norm->input(2).shape(), {groups})) {
    return;
  }
  last.recipe.absorbed = {first, norm};
  define(last, x.shape(), [&x, norm, groups, count = channels.guess()](Builder& builder) {
    const auto for_each_channel = [&](const Edge& edge) {
      const Constant of_groups = constant_of(edge);
      std::vector<float> numbers;
      for (const float number : of_groups.floats()) {
        numbers.insert(numbers.end(), static_cast<size_t>(count / groups), number);
      }
      return numbers;
    };
    const std::vector<float> scale = for_each_channel(norm->input(1));
    const std::vector<float> shift = for_each_channel(norm->input(2));
    return builder.network().group_norm(builder.value(x), groups,
                                        {.scale = ConstTensor(scale.data(), {count}),
                                         .shift = ConstTensor(shift.data(), {count}),
                                         .epsilon = norm->real("epsilon", 1e-5F)});
  });
}

bool is_mean(const Node* node) { return node != nullptr && node->integer("keepdims", 1) != 0; }

// Gives the node that squares `x` to make `square`.
Node* squaring(const Edge& square, const Edge& x, const Node* user) {
  if (Node* power = piece(square, "Pow", user)) {
    return &power->input() == &x && scalar_of(power->input(1)) == 2.F ? power : nullptr;
  }
  Node* times = piece(square, "Mul", user);
  return times != nullptr && &times->input() == &x && &times->input(1) == &x ? times : nullptr;
}

// d / sqrt(mean(d^2) + epsilon) is an RMS norm. With d = x - mean(x), it is a layer or instance
// norm.
void recognise_divided_norm(Node& last) {
  const Edge& deviation = last.input();
  Node* root = piece(last.input(1), "Sqrt", &last);
  Node* sum = root == nullptr ? nullptr : piece(root->input(), "Add", root);
  if (sum == nullptr) return;
  const size_t place = sum->input().is_fixed() ? 0 : 1;
  const std::optional<float> epsilon = scalar_of(sum->input(place));
  Node* variance = piece(sum->input(1 - place), "ReduceMean", sum);
  Node* square = is_mean(variance) ? squaring(variance->input(), deviation, variance) : nullptr;
  if (square == nullptr || !epsilon || !(*epsilon >= 0) ||
      last.output().rank() != deviation.rank()) {
    return;
  }
  const Integers axes = reduced_axes(*variance);
  if (axes.empty() || axes.back() - axes[0] + 1 != std::ssize(axes)) return;

  last.recipe.absorbed = {square, variance, sum, root};
  Node* difference =
      deviation.is_used_only_by({square, &last}) ? deviation.made_by("Sub") : nullptr;
  Node* mean =
      difference == nullptr ? nullptr : piece(difference->input(1), "ReduceMean", difference);
  const bool is_centred =
      is_mean(mean) && &mean->input() == &difference->input() && reduced_axes(*mean) == axes;
  if (is_centred) last.recipe.absorbed.insert(last.recipe.absorbed.end(), {mean, difference});
  const Edge& x = is_centred ? difference->input() : deviation;
  define(last, x.shape(), [=, &x, options = NormOptions{.epsilon = *epsilon}](Builder& builder) {
    Network& network = builder.network();
    const Value input = builder.value(x);
    const auto axis = static_cast<int>(axes[0]);
    const auto count = static_cast<int>(axes.size());
    if (!is_centred) return network.rms_norm(input, options, axis, count);
    if (axis == 2 && axis + count == input.rank()) return network.instance_norm(input, options);
    return network.layer_norm(input, options, axis, count);
  });
}

}  // namespace

void recognise_norm_pieces(Node& node) {
  if (node.op == "Reshape") recognise_group_norm(node);
  if (node.op == "Div") recognise_divided_norm(node);
}

}  // namespace tilefold::onnx
