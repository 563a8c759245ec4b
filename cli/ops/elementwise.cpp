// The drivers of element-wise chains. The chain's first step is eltwise's function of one value or
// binary's of two, and --attr-post-ops gives the rest.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "cli/ops/core/node.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"
#include "reference/rearrange.hpp"

namespace tilefold::cli {
namespace {

// The rows of the table of post-ops that have an operand, or those that have none, and then others.
template <bool kHasOperand, class... Others>
constexpr auto post_ops_and(Others... others) {
  constexpr auto kBelongs = [](const detail::PostOpRow& row) {
    return takes_operand(row.kind) == kHasOperand && row.kind != detail::PostOpKind::sum;
  };
  std::array<NamedAlgorithm,
             std::ranges::count_if(detail::kPostOpTable, kBelongs) + sizeof...(others)>
      list{};
  size_t next = 0;
  for (const detail::PostOpRow& row : detail::kPostOpTable) {
    if (kBelongs(row)) list[next++] = {row.name, static_cast<int32_t>(row.kind)};
  }
  ((list[next++] = others), ...);
  return list;
}

constexpr std::array kUnaries = post_ops_and<false>(
    NamedAlgorithm{"clip_v2", TILEFOLD_POST_CLIP},
    NamedAlgorithm{"relu_dst tanh_dst elu_dst sqrt_dst logistic_dst exp_dst clip_v2_dst",
                   kLacking});
constexpr std::array kBinaries =
    post_ops_and<true>(NamedAlgorithm{"eq ne lt le gt ge select", kLacking});

// Most values lie within 8 of 0. Some are far smaller or larger, and some not finite.
double hard_elements(const Index& /*index*/, Random& random) {
  constexpr std::array<double, 4> kSpecial = {NAN, INFINITY, -INFINITY, 0};
  const int64_t kind = random.below(32);
  if (kind == 0) return kSpecial[random.next() % kSpecial.size()];
  const int exponent = kind < 8 ? 8 - static_cast<int>(random.below(20)) : 3;
  return std::ldexp(random.real(), exponent);
}

// The node that leaves all the work to the post-ops.
Node start_of_chain(const Shape& shape) {
  return {.add = [](Network&, const Node::Inputs& x, const Node::Arrays&) { return x[0]; },
          .formula = [=](const Node::Views& x,
                         const Node::Arrays&) { return copy_of(broadcast_to(x[0], shape)); },
          .checked_values = hard_elements};
}

void read_eltwise(ProblemReader& reader) {
  if (!read_inputs(reader, {reader.descriptor.dims})) return;
  const PostOpSpec op{reader.problem.algorithm, reader.settings.alpha, reader.settings.beta};
  reader.skip_if((op.kind == TILEFOLD_POST_CLIP && op.alpha > op.beta) ||
                     (op.kind == TILEFOLD_POST_SOFT_RELU && op.alpha == 0),
                 "an alpha or beta that the algorithm does not allow");
  prepend_post_op(reader, op);
  read_node(reader, start_of_chain(reader.problem.input.shape));
}

void read_binary(ProblemReader& reader) {
  Problem& problem = reader.problem;
  const Shape& first = reader.descriptor.dims;
  Shape second = reader.descriptor.second_shape();
  if (second.size() > first.size()) throw UsageError("the second shape has more axes");
  second.resize(first.size(), 1);  // Unlike NumPy, benchdnn lines up the first axes.
  const Shape shape = broadcast_shape(first, second);
  if (broadcast_shape(second, first) != shape) {
    throw UsageError("an axis must have one extent in both shapes, or 1 in either");
  }
  if (!read_inputs(reader, {first, second})) return;

  // The second input becomes the operand of the first post-op.
  const Format operand = std::exchange(problem.more_inputs, {})[0];
  prepend_post_op(reader, {.kind = problem.algorithm, .mask = kEveryAxis, .type = operand.type});
  read_node(reader, start_of_chain(shape));
  if (reader.settings.lacks.empty()) problem.operands[0] = operand;
}

}  // namespace

const Driver kEltwise = node_driver({
    .name = "eltwise",
    .flags = "dir tag strides alg alpha beta mb inplace",
    .algorithms = kUnaries,
    .read = read_eltwise,
});

const Driver kBinary = node_driver({
    .name = "binary",
    .most_shapes = 2,
    .flags = "sdt ddt stag dtag strides alg inplace",
    .algorithms = kBinaries,
    .read = read_binary,
});

}  // namespace tilefold::cli
