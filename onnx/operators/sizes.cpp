// Arithmetic on shapes, which becomes the network's Sizes.
//
// A list of sizes is a small tensor of integers that follows from constants and extents alone, so
// that its elements are far from overflowing. All other integers stay with ONNX Runtime.
#include <algorithm>

#include "onnx/operators/operators.hpp"

namespace tilefold::onnx {
namespace {

// Gives the elements of a node's output from those of its inputs.
using Formula = std::function<Numbers(const std::vector<Numbers>&)>;

Integers extents_of(const Edge& edge) { return guesses(edge.shape()); }

Integers strides_of(const Integers& extents) {
  Integers strides(extents.size(), 1);
  for (size_t axis = extents.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * extents[axis - 1];
  }
  return strides;
}

// Reads a strided view in row-major order.
Numbers viewed(const Numbers& elements, const Integers& extents, const Integers& strides,
               int64_t offset = 0) {
  Numbers result;
  for (int64_t i = 0; i < static_cast<int64_t>(Dims(extents).product()); ++i) {
    int64_t place = offset;
    int64_t rest = i;
    for (size_t axis = extents.size(); axis-- > 0; rest /= extents[axis]) {
      place += rest % extents[axis] * strides[axis];
    }
    require(0 <= place && place < std::ssize(elements), "its inputs do not fit together");
    result.push_back(elements[static_cast<size_t>(place)]);
  }
  return result;
}

Formula sliced(const Node& node) {
  const Numbers& shape = node.input().shape();
  Integers strides = strides_of(guesses(shape));
  int64_t offset = 0;
  const Integers starts = node.input(1).integers();
  const Integers stops = node.input(2).integers();
  for (const Cut& cut :
       cuts_of(node, Numbers(starts.begin(), starts.end()), Numbers(stops.begin(), stops.end()))) {
    offset += cut.first(shape[cut.axis]).guess() * strides[cut.axis];
    strides[cut.axis] *= cut.step;
  }
  return [=, &node](const auto& x) {
    return viewed(x[0], extents_of(node.output()), strides, offset);
  };
}

Formula transposed(const Node& node) {
  const Integers old = strides_of(extents_of(node.input()));
  Integers strides = permutation_of(node);
  for (int64_t& stride : strides) stride = old[static_cast<size_t>(stride)];
  return [=, &node](const auto& x) { return viewed(x[0], extents_of(node.output()), strides); };
}

Formula gathered(const Node& node) {
  require(node.input().rank() == 1, "Tilefold gathers sizes only from a plain list");
  return [indices = node.input(1).integers()](const auto& x) {
    Numbers result;
    for (const int64_t index : indices) result.push_back(x[0][axis_within(index, x[0].size())]);
    return result;
  };
}

Formula concatenated(const Node& node) {
  require(axis_within(node.integer("axis", 0), node.input().rank()) == 0,
          "Tilefold joins sizes only along the first axis");
  return [](const auto& x) {
    Numbers result;
    for (const Numbers& list : x) result = joined(result, list);
    return result;
  };
}

// ONNX rounds a quotient of integers towards 0.
Number truncated_quotient(const Number& a, const Number& b) {
  const Number magnitude = max(b, 0 - b);
  return (max(a, 0) / magnitude - max(0 - a, 0) / magnitude) * max(min(b, 1), -1);
}

using Arithmetic = Number (*)(const Numbers&);

Arithmetic arithmetic_of(const Node& node) {
  static const std::map<std::string, Arithmetic> all = {
      {"Abs", [](const Numbers& x) { return max(x[0], 0 - x[0]); }},
      {"Add", [](const Numbers& x) { return x[0] + x[1]; }},
      {"Div", [](const Numbers& x) { return truncated_quotient(x[0], x[1]); }},
      {"Equal", [](const Numbers& x) { return 1 - truth(x[0] - x[1]); }},
      {"Max", [](const Numbers& x) { return max(x[0], x.back()); }},
      {"Min", [](const Numbers& x) { return min(x[0], x.back()); }},
      {"Mod", [](const Numbers& x) { return x[0] - x[0] / x[1] * x[1]; }},
      {"Mul", [](const Numbers& x) { return x[0] * x[1]; }},
      {"Neg", [](const Numbers& x) { return 0 - x[0]; }},
      {"Sub", [](const Numbers& x) { return x[0] - x[1]; }},
      {"Where", [](const Numbers& x) {
         if (x[0].is_sure()) return x[0].is(0) ? x[2] : x[1];
         return x[2] + x[0] * (x[1] - x[2]);
       }}};
  require(all.contains(node.op) && node.integer("fmod", 0) == 0 &&
              (node.sources.size() <= 2 || node.op == "Where"),
          "Tilefold does not have it for integers");
  return all.at(node.op);
}

Formula elementwise(const Node& node) {
  return [&node, arithmetic = arithmetic_of(node)](const auto& x) {
    const Integers extents = extents_of(node.output());
    std::vector<Numbers> operands(Dims(extents).product());
    for (size_t place = 0; place < x.size(); ++place) {
      Integers own = extents_of(*node.sources[place]);
      own.insert(own.begin(), extents.size() - own.size(), 1);
      Integers strides = strides_of(own);
      for (size_t axis = 0; axis < own.size(); ++axis) {
        require(own[axis] == 1 || own[axis] == extents[axis], "its inputs do not fit together");
        if (own[axis] == 1) strides[axis] = 0;
      }
      const Numbers elements = viewed(x[place], extents, strides);
      for (size_t i = 0; i < elements.size(); ++i) operands[i].push_back(elements[i]);
    }
    Numbers result;
    for (const Numbers& each : operands) result.push_back(arithmetic(each));
    return result;
  };
}

// Also gives how many of the node's inputs are data, and not settings.
std::pair<Formula, size_t> formula_of(const Node& node) {
  const std::string& op = node.op;
  if (op == "Reshape" || op == "Squeeze" || op == "Unsqueeze" || op == "Identity" ||
      (op == "Cast" && node.output().type != Element::boolean)) {
    require(!node.has_input(1) || node.input(1).is_fixed(), "a setting is not a constant");
    return {[](const auto& x) { return x[0]; }, 1};
  }
  if (op == "Slice") return {sliced(node), 1};
  if (op == "Transpose") return {transposed(node), 1};
  if (op == "Gather") return {gathered(node), 1};
  if (op == "Concat") return {concatenated(node), node.sources.size()};
  if (op == "ReduceProd" && node.input().rank() == 1 && !reduced_axes(node).empty()) {
    return {[](const auto& x) { return Numbers{product(x[0])}; }, 1};
  }
  return {elementwise(node), node.sources.size()};
}

void shape_operator(Node& node) {
  const Edge& input = node.input();
  const auto rank = static_cast<int64_t>(input.rank());
  const auto place = [rank](int64_t axis) {
    return static_cast<size_t>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const size_t start = place(node.integer("start", 0));
  const size_t end = place(node.integer("end", rank));
  Edge& output = node.output();
  output.worked_shape = {std::ssize(output.sizes.emplace(part(input.shape(), start, end)))};
  require(is_float(input.type) || is_byte(input.type), "Tilefold does not have it for this type");
  require(rank <= TILEFOLD_MAX_RANK, "a tensor has more than five axes");
  node.recipe = {[=, &input, &output](Builder& builder) {
    builder.set(output, part(builder.shape(input), start, end));
  }};
}

}  // namespace

void translate_sizes(Node& node) {
  if (node.op == "Shape") return shape_operator(node);
  require(!node.sources.empty() && node.input().sizes.has_value(),
          "Tilefold computes with no integers but sizes");
  const auto [formula, count] = formula_of(node);
  std::vector<Numbers> inputs;
  for (size_t place = 0; place < count; ++place) {
    const Edge& input = *node.sources[place];
    const auto is_small = [](const Number& n) {
      return !n.is_sure() || std::abs(n.guess()) < INT32_MAX;
    };
    if (!input.sizes || !std::ranges::all_of(*input.sizes, is_small) ||
        input.rank() > TILEFOLD_MAX_RANK) {
      throw Refusal("Tilefold computes with no integers but sizes");
    }
    inputs.push_back(*input.sizes);
  }
  Edge& output = node.output();
  require(are_sure(output.shape()) && output.rank() <= TILEFOLD_MAX_RANK &&
              product(output.shape()).guess() <= kMostSizes,
          "the length of a list of sizes is not known");
  const Numbers sizes = formula(inputs);
  require(product(output.shape()).is(std::ssize(sizes)), "its inputs do not fit together");
  require(std::ranges::none_of(
              sizes, [](const Number& n) { return std::abs(n.guess()) == Number::kLargest; }),
          "Tilefold computes with no integers but sizes");
  output.sizes = sizes;
  node.recipe = {[&node, formula = formula, count = count](Builder& builder) {
    std::vector<Numbers> lists(count);
    for (size_t place = 0; place < count; ++place)
      lists[place] = builder.sizes(*node.sources[place]);
    builder.set(node.output(), formula(lists));
  }};
}

}  // namespace tilefold::onnx
