// What the drivers share whose operation is a node of a network.
//
// Such a problem is a small network: the node, then a node for each post-op, and a conversion if
// the output has another type.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "cli/ops/core/driver.hpp"
#include "reference/formula.hpp"

namespace tilefold::cli {

/// One operation, as the library takes it and as the reference works it out.
struct Node {
  using Inputs = std::vector<Value>;
  using Views = std::vector<View>;
  using Arrays = std::vector<Array>;

  /// A tensor in f32 that the node holds. One without a shape is absent, and gets no data.
  struct Constant {
    Shape shape{};
    Array::Draw draw{};
  };

  /// Both also take the constants.
  std::function<Value(Network&, const Inputs&, const Arrays&)> add;
  std::function<Formula(const Views&, const Arrays&)> formula;
  std::vector<Constant> constants{};
  /// The inputs' values in a check. By default, and in a benchmark, they are plain reals.
  Array::Draw checked_values{};
  bool only_moves = false;  // It takes any type, and keeps every bit.
};

/// Reads the formats of inputs with these shapes, from --dt or --sdt, --tag or --stag, and
/// --strides. Returns false if the problem is to be skipped.
bool read_inputs(ProblemReader& reader, const std::vector<Shape>& shapes);

/// Then takes the node, and reads its output and the post-ops.
void read_node(ProblemReader& reader, Node node);

/// Reads --axis for the first input. It is empty, and the problem skipped, if that lacks it.
std::optional<size_t> read_axis(ProblemReader& reader);

/// Puts a post-op before those of --attr-post-ops.
inline void prepend_post_op(ProblemReader& reader, const PostOpSpec& op) {
  reader.settings.post_ops.insert(reader.settings.post_ops.begin(), op);
}

/// The mask of an operand that has a value for every element.
inline constexpr int64_t kEveryAxis = (1 << TILEFOLD_MAX_RANK) - 1;

std::unique_ptr<Layer> node_layer(const Problem& problem, const Parameters& parameters);
Array::Draw node_input(const Problem& problem, Values values);
std::vector<Truth> node_truths(const Problem& problem, const Data& data);

/// Completes a driver whose `read` ends in read_node.
constexpr Driver node_driver(Driver driver) {
  driver.layer = node_layer;
  driver.input = node_input;
  driver.checked_on = [](const Problem&) { return Values::hard_reals; };
  driver.truths = node_truths;
  return driver;
}

}  // namespace tilefold::cli
