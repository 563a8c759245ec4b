#include "cli/ops/core/node.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "cli/ops/core/network_layer.hpp"
#include "cli/text.hpp"
#include "reference/rearrange.hpp"

namespace tilefold::cli {
namespace {

// Takes the entries that follow a flag's first, and gives one for each of `count` inputs.
template <class Entry>
std::vector<Entry> for_each_input(const Entry& first, std::vector<Entry>& more, size_t count) {
  if (more.size() + 1 != count) return std::vector<Entry>(count, first);
  more.insert(more.begin(), first);
  return std::exchange(more, {});
}

// The layout of a flag or else, where it fits, of the first input.
Tag output_tag_of(ProblemReader& reader, const Shape& shape) {
  Settings& settings = reader.settings;
  if (settings.output_tag) return *settings.output_tag;
  const bool keeps_rank = shape.size() == reader.problem.input.shape.size();
  return keeps_rank ? settings.input_tag.value_or(settings.tag) : Tag{"abx"};
}

class NodeLayer : public NetworkLayer {
 public:
  NodeLayer(const Problem& problem, const Parameters& parameters)
      : NetworkLayer(problem, parameters) {
    Node::Inputs inputs{add_input(tensor_of(problem.input))};
    for (const Array& array : parameters_.more_inputs)
      inputs.push_back(add_input(tensor_of(array)));
    const Value x = apply_post_ops(problem.node->add(network_, inputs, parameters_.constants),
                                   problem, parameters_);
    const auto type = static_cast<Type>(problem.output.type);
    network_.output(x.type() == type ? x : network_.convert(x, type));
  }
};

}  // namespace

bool read_inputs(ProblemReader& reader, const std::vector<Shape>& shapes) {
  Problem& problem = reader.problem;
  Settings& settings = reader.settings;
  if (problem.driver->grad_output == nullptr) {
    reader.read_direction_without_weights();
    reader.skip_if(!problem.is_forward(), fmt::format("the gradient of {}", problem.driver->name));
  }
  reader.skip_if(problem.is_quantized(), "scales or zero points on a node of a network");
  if (!problem.driver->algorithms.empty()) reader.read_algorithm();
  reader.skip_if(problem.algorithm == kLacking, "the algorithm " + settings.algorithm);
  for (const Shape& shape : shapes) {
    reader.skip_if(shape.size() > TILEFOLD_MAX_RANK, "a tensor of over five axes");
  }
  if (!settings.lacks.empty()) return false;

  const auto [input_type, output_type] = reader.input_and_output_types();
  settings.output_type = output_type;
  const std::vector types = for_each_input(input_type, settings.more_types, shapes.size());
  if (is_one_of("tag", problem.driver->flags) && settings.more_tags.size() == 1) {
    settings.output_tag = std::exchange(settings.more_tags, {})[0];  // It is --tag=SRC:DST.
  }
  const std::vector tags =
      for_each_input(settings.input_tag.value_or(settings.tag), settings.more_tags, shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    Shape shape = shapes[i];
    if (settings.batch > 0) shape[0] = settings.batch;
    (i == 0 ? problem.input : problem.more_inputs.emplace_back()) =
        reader.fitted(format_of(shape, types[i], tags[i], i < 2 ? settings.strides[i] : Shape{}));
  }
  return settings.lacks.empty();
}

void read_node(ProblemReader& reader, Node node) {
  Problem& problem = reader.problem;
  Settings& settings = reader.settings;
  const bool computes = !node.only_moves || !settings.post_ops.empty();
  Node::Views inputs{{.shape = problem.input.shape, .strides = problem.input.strides}};
  bool is_float = problem.input.is_float();
  for (const Format& input : problem.more_inputs) {
    inputs.push_back({.shape = input.shape, .strides = input.strides});
    is_float = is_float && input.is_float();
  }
  reader.skip_if(computes && !is_float, fmt::format("{} in integers", problem.driver->name));

  const Shape shape = node.formula(inputs, Node::Arrays(node.constants.size())).shape;
  const Tag tag = output_tag_of(reader, shape);
  problem.output = reader.fitted(
      format_of(shape, settings.output_type.value_or(TILEFOLD_F32), tag, settings.strides[2]));
  if (!settings.lacks.empty()) return;
  reader.read_post_ops(tag);
  for (const PostOpSpec& op : problem.post_ops) {
    reader.skip_if(op.kind == TILEFOLD_POST_SUM, "the post-op sum on a node of a network");
  }
  problem.node = std::make_shared<Node>(std::move(node));
}

std::optional<size_t> read_axis(ProblemReader& reader) {
  if (reader.settings.axis < std::ssize(reader.problem.input.shape)) return reader.settings.axis;
  reader.settings.lack("an axis that the shape lacks");
  return std::nullopt;
}

std::unique_ptr<Layer> node_layer(const Problem& problem, const Parameters& parameters) {
  return construct<NodeLayer>(problem, parameters);
}

Array::Draw node_input(const Problem& problem, Values values) {
  if (!problem.input.is_float()) return uniform_values(problem.input.type, 1e6);
  const Array::Draw& hard = problem.node->checked_values;
  return values == Values::hard_reals && hard ? hard : nonzero_values(values);
}

std::vector<Truth> node_truths(const Problem& problem, const Data& data) {
  Node::Views inputs{data.input.view()};
  for (const Array& input : data.parameters.more_inputs) inputs.push_back(input.view());
  const Formula formula = problem.node->formula(inputs, data.parameters.constants);
  std::vector<ReferencePostOp> post_ops = reference_post_ops(problem, data);
  for (ReferencePostOp& op : post_ops) op.operand = broadcast_to(op.operand, formula.shape);

  const int32_t type = problem.input.type;
  const bool converts = problem.output.type != type;
  const auto finish = [=](const Index& index, const Expected& /*sum*/) {
    Expected x = formula.at(index).expected();
    for (const ReferencePostOp& op : post_ops) {
      const double y = op.operand.data != nullptr ? op.operand[index] : 0;
      x = apply_post_op(op, perhaps_rounded(type, x), y);
    }
    return converts ? perhaps_rounded(type, x) : x;
  };
  return {{.sum = [=](const Index& index) { return formula.at(index).value; },
           .cost = 16 * std::max<int64_t>(problem.terms, 1),
           .finish = finish,
           .verbatim = problem.node->only_moves && post_ops.empty() && !converts}};
}

}  // namespace tilefold::cli
