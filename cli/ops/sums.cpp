// The drivers of sums and means along axes, and of batched matrix multiplication.
#include "reference/sums.hpp"

#include <array>

#include "cli/ops/core/node.hpp"
#include "cli/ops/drivers.hpp"
#include "cli/text.hpp"

namespace tilefold::cli {
namespace {

constexpr std::array kReductions = {
    NamedAlgorithm{"sum reduction_sum", TILEFOLD_REDUCE_SUM},
    NamedAlgorithm{"mean reduction_mean", TILEFOLD_REDUCE_MEAN},
    NamedAlgorithm{"max min mul norm_lp_max norm_lp_sum norm_lp_power_p_max norm_lp_power_p_sum",
                   kLacking}};

void read_reduction(ProblemReader& reader) {
  const Shape& from = reader.descriptor.dims;
  const Shape& to = reader.descriptor.second_shape();
  if (to.size() != from.size()) throw UsageError("the two shapes need as many axes");
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (to[axis] == from[axis]) continue;
    if (to[axis] != 1) throw UsageError("each extent of the output is the input's, or 1");
    axes.push_back(axis);
  }
  reader.skip_if(axes.empty(), "a reduction along no axis");
  if (!read_inputs(reader, {from})) return;
  for (const size_t axis : axes) reader.problem.terms *= from[axis];

  const int32_t kind = reader.problem.algorithm;
  const auto add = [=](Network& network, const Node::Inputs& x, const Node::Arrays&) {
    const Shape list(axes.begin(), axes.end());
    return kind == TILEFOLD_REDUCE_SUM ? network.sum(x[0], list, true)
                                       : network.mean(x[0], list, true);
  };
  const auto formula = [=](const Node::Views& x, const Node::Arrays&) {
    return reduction_of(x[0], kind, axes);
  };
  // Most terms have one sign, so a long sum that is not cut into blocks drifts.
  const auto values = [](const Index&, Random& random) { return 0.7 + random.real(); };
  read_node(reader, {.add = add, .formula = formula, .checked_values = values});
}

void require_product(const Descriptor& descriptor) {
  const Shape& left = descriptor.dims;
  const Shape& right = descriptor.second_shape();
  const size_t rank = left.size();
  if (rank < 2 || right.size() != rank || left[rank - 1] != right[rank - 2]) {
    throw UsageError("the shapes must be like BxMxK:BxKxN, with as many axes in each");
  }
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    if (left[axis] != right[axis] && left[axis] != 1 && right[axis] != 1) {
      throw UsageError("a leading axis must have one extent in both shapes, or 1 in either");
    }
  }
}

void read_matmul(ProblemReader& reader) {
  const Descriptor& descriptor = reader.descriptor;
  Problem& problem = reader.problem;
  Settings& settings = reader.settings;
  require_product(descriptor);
  const std::vector<int32_t> types = reader.types(3, "one type, or three as src:wei:dst");
  settings.types = {types[0], types[2]};
  settings.more_types = {types[1]};
  settings.more_tags.push_back(settings.weights_tag);
  if (!settings.output_tag) settings.output_tag = Tag{"abx"};
  if (!read_inputs(reader, {descriptor.dims, descriptor.second_shape()})) return;
  if (settings.bias_type) {
    prepend_post_op(
        reader,
        {.kind = TILEFOLD_POST_ADD, .mask = settings.bias_mask, .type = settings.bias_type});
  }

  const auto add = [](Network& network, const Node::Inputs& x, const Node::Arrays&) {
    return network.matmul(x[0], x[1]);
  };
  const auto formula = [](const Node::Views& x, const Node::Arrays&) {
    return matmul_of(x[0], x[1]);
  };
  read_node(reader, {add, formula});
  const Shape& output = problem.output.shape;
  if (settings.lacks.empty() && descriptor.more_dims.size() > 1 &&
      descriptor.more_dims[1] != output) {
    throw UsageError("the third shape is not that of the product");
  }
  problem.terms = descriptor.dims.back();
  problem.operations =
      2 * static_cast<double>(problem.terms) * static_cast<double>(element_count(output));
}

}  // namespace

const Driver kReduction = node_driver({
    .name = "reduction",
    .most_shapes = 2,
    .flags = "sdt ddt stag dtag strides alg p eps",
    .algorithms = kReductions,
    .read = read_reduction,
});

const Driver kMatmul = node_driver({
    .name = "matmul",
    .most_shapes = 3,
    .flags = "cfg stag wtag dtag strides bia-dt bia_mask runtime_dims_masks",
    .read = read_matmul,
});

}  // namespace tilefold::cli
