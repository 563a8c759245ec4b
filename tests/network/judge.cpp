#include "tests/network/judge.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <sstream>
#include <stdexcept>

#include "tests/support/laid_tensor.hpp"

namespace tilefold::graphs {
namespace {

using impl::Lay;

// A tensor of the public API over guarded memory. An empty one has no data.
class Placed {
 public:
  Placed(const Shape& shape, Type type, Random* random) : shape_(shape), type_(type) {
    impl::Shape extents{static_cast<int>(shape.size())};
    std::ranges::copy(shape, extents.extents.begin());
    impl::Form form{Lay::last, static_cast<impl::Type>(type)};
    auto edge = impl::LaidTensor::Edge::end;
    if (random != nullptr) {
      form.lay = static_cast<Lay>(random->below(int64_t(Lay::repeated)));
      if (shape.size() > 2 && random->below(5) == 0) {
        form = {Lay::first, form.type, 8 << random->below(2)};
      }
      if (random->below(2) == 0) edge = impl::LaidTensor::Edge::start;
    }
    layout_ = lay_out(extents, form);
    if (reference::element_count(shape) > 0) layout_ = memory_.emplace(layout_, edge).tensor();
  }

  Tensor tensor() const {
    return {{layout_.data, type_},
            shape_,
            std::span(layout_.strides).first(shape_.size()),
            layout_.block};
  }

  void store(const Dense& values) const {
    if (memory_) memory_->store({values.values().begin(), values.values().end()}, layout_.type);
  }

  Dense load() const {
    const std::vector<double> values = memory_ ? memory_->values() : std::vector<double>();
    return {shape_, [next = values.begin()](const Index&) mutable { return *next++; }};
  }

  bool was_written_cleanly() const { return !memory_ || memory_->was_written_cleanly(); }

 private:
  Shape shape_;
  Type type_;
  impl::Tensor layout_;
  std::optional<impl::LaidTensor> memory_;
};

// A call's tensors. Of an output, `values` gives only the shape.
struct Ends {
  struct End {
    Dense values;
    Type type;
  };

  Ends(const std::vector<End>& given, const std::vector<End>& results, uint64_t layouts) {
    Random random = Random::stream(layouts, 0);
    const auto place = [&](const End& end) {
      return Placed(end.values.shape(), end.type, layouts != 0 ? &random : nullptr);
    };
    for (const End& end : given) {
      inputs.push_back(placed.emplace_back(place(end)).tensor());
      placed.back().store(end.values);
      stored.push_back(end.values);
    }
    for (const End& end : results) outputs.push_back(placed.emplace_back(place(end)).tensor());
  }

  Ends(const Graph& graph, uint64_t layouts)
      : Ends(of(graph, graph.inputs()), of(graph, graph.outputs()), layouts) {}

  static std::vector<End> of(const Graph& graph, const std::vector<Id>& ids) {
    std::vector<End> ends;
    ends.reserve(ids.size());
    for (const Id id : ids) ends.push_back({graph.nodes()[id].values, graph.type(id)});
    return ends;
  }

  std::vector<Placed> placed;  // The inputs come first.
  std::vector<Dense> stored;
  std::vector<ConstTensor> inputs;
  std::vector<Tensor> outputs;
};

void require(bool condition, const std::string& fault) {
  if (!condition) throw std::runtime_error(fault);
}

std::vector<Dense> run_on(const Network& network, const Ends& ends, const Manner& manner) {
  const std::vector<Dims> shapes = network.output_shapes(ends.inputs);
  require(std::ranges::equal(shapes, ends.outputs, {}, {}, &Tensor::shape),
          "output_shapes differs from the formulas");
  set_num_threads(manner.threads);
  const reference::GuardedBuffer scratch(
      manner.brings_scratch ? network.scratch_bytes(ends.inputs, ends.outputs) : 0);
  network(ends.inputs, ends.outputs,
          manner.brings_scratch ? Call{.scratch = scratch.bytes()} : Call{});
  require(scratch.margin_intact(), "memory before the scratch was written");

  std::vector<Dense> all;
  all.reserve(ends.placed.size());
  for (const Placed& tensor : ends.placed) all.push_back(tensor.load());
  const auto first_output = all.begin() + std::ssize(ends.inputs);
  require(difference({all.begin(), first_output}, ends.stored).empty(), "an input was changed");
  for (size_t i = ends.inputs.size(); i < all.size(); ++i) {
    require(ends.placed[i].was_written_cleanly(), "an output's gaps or last block are wrong");
  }
  return {first_output, all.end()};
}

Formula formula_on(const Node& node, const std::vector<Dense>& values) {
  Node::Views inputs;
  for (const Id input : node.inputs) inputs.push_back(values[input].view());
  return node.formula(inputs);
}

Dense run_alone(const Graph& graph, const Node& node, const std::vector<Dense>& values) {
  Network network;
  Node::Values inputs;
  std::vector<Ends::End> given;
  for (const Id input : node.inputs) {
    inputs.push_back(network.input(static_cast<int>(graph.shape(input).size()), graph.type(input)));
    given.push_back({values[input], graph.type(input)});
  }
  network.output(node.add(network, inputs));
  return run_on(network, {given, {{node.values, node.type}}, 0}, {})[0];
}

void require_right(const Dense& result, const Formula& formula, Type type) {
  reference::for_each_index(formula.shape, [&](const Index& index) {
    const reference::Expected x = formula.at(index).expected();
    const double value = result.view()[index];
    if (round_to(type, x.low) <= value && value <= round_to(type, x.high)) return;
    std::ostringstream text;
    text.precision(9);
    text << "element " << &result.view()[index] - result.view().data << " is " << value
         << ", not from " << x.low << " to " << x.high;
    throw std::runtime_error(text.str());
  });
}

std::vector<Dense> outputs_among(const Graph& graph, const std::vector<Dense>& values) {
  std::vector<Dense> outputs;
  for (const Id output : graph.outputs()) outputs.push_back(values[output]);
  return outputs;
}

// A unit in the last place. A fused result is not rounded, and an integer may round the other way.
double step_at(Type type, double value) {
  const int digits = reference::number_type(int32_t(type)).digits;
  if (digits == 0) return 1;
  return std::max(std::ldexp(std::abs(value), 1 - digits), type == Type::f16 ? 0x1p-24 : 0x1p-126);
}

std::vector<Dense> shaken_outputs(const Graph& graph, Random& random) {
  std::vector<Dense> values;
  for (const Node& node : graph.nodes()) {
    const Formula formula = formula_on(node, values);
    values.emplace_back(formula.shape, [&](const Index& index) {
      const auto [value, slack] = formula.at(index);
      const double error = slack + (node.rounds ? step_at(node.type, value) : 0);
      const double held = is_float(node.type) ? value : round_to(node.type, value);
      return held + (random.below(2) == 0 ? error : -error);
    });
  }
  return outputs_among(graph, values);
}

}  // namespace

std::vector<Dense> Trial::run(const Graph& sized, const Manner& manner) const {
  return run_on(network_, {sized, manner.layouts}, manner);
}

std::vector<Step> Trial::steps() const {
  const Ends ends(graph_, 0);
  set_num_threads(1);
  return network_.steps(ends.inputs, ends.outputs);
}

size_t Trial::scratch_bytes() const {
  const Ends ends(graph_, 0);
  set_num_threads(1);
  return network_.scratch_bytes(ends.inputs, ends.outputs);
}

bool Trial::has(const Step& step, Id node) const {
  return std::ranges::count(step.nodes, values_[node].c_value(), &Value::c_value) > 0;
}

bool Trial::is_absorbed(const std::vector<Step>& steps, Id node) const {
  return std::ranges::all_of(steps, [&](const Step& step) {
    if (!has(step, node)) return true;
    for (Id id = 0; id < values_.size(); ++id) {
      if (graph_.nodes()[id].has_weights() && has(step, id)) return true;
    }
    return false;
  });
}

bool Trial::is_needed(Id node) const {
  std::vector<bool> is_read(values_.size());
  for (const Id output : graph_.outputs()) is_read[output] = true;
  for (Id id = values_.size(); id-- > 0;) {
    if (graph_.nodes()[id].values.values().empty()) is_read[id] = false;
    for (const Id input : graph_.nodes()[id].inputs) is_read[input] = is_read[input] || is_read[id];
  }
  return is_read[node];
}

const std::vector<double>& Trial::tolerances() const {
  if (tolerances_.empty()) tolerances_ = tolerances_of(graph_);
  return tolerances_;
}

std::string Trial::text() const {
  std::ostringstream out;
  out << '\n' << graph_.text();
  try {
    for (const Step& step : steps()) out << step << '\n';
  } catch (const Error& error) {
    out << error.what();
  }
  return out.str();
}

std::vector<Dense> run_unfused(const Graph& graph) {
  std::vector<Dense> values;
  for (const Node& node : graph.nodes()) {
    try {
      const Dense result = node.inputs.empty() ? node.values : run_alone(graph, node, values);
      require_right(result, formula_on(node, values), node.type);
      values.push_back(result);
    } catch (const std::exception& error) {
      throw std::runtime_error("%" + std::to_string(values.size()) + " alone: " + error.what());
    }
  }
  return outputs_among(graph, values);
}

std::vector<Dense> formula_outputs(const Graph& graph) {
  std::vector<Dense> outputs;
  for (const Id output : graph.outputs()) outputs.push_back(graph.nodes()[output].values);
  return outputs;
}

std::vector<double> tolerances_of(const Graph& graph) {
  constexpr int kRuns = 3;
  constexpr double kMargin = 4;  // For errors that add up where the random ones happened to cancel.
  const std::vector<Dense> wanted = formula_outputs(graph);
  std::vector<double> limits(wanted.size());
  Random random(1);
  for (int run = 0; run < kRuns; ++run) {
    const std::vector<Dense> shaken = shaken_outputs(graph, random);
    for (size_t i = 0; i < limits.size(); ++i) {
      for (size_t at = 0; at < wanted[i].values().size(); ++at) {
        const double moved = std::abs(double{shaken[i].values()[at]} - wanted[i].values()[at]);
        limits[i] = std::max(limits[i], kMargin * moved);
      }
    }
  }
  return limits;
}

std::string difference(const std::vector<Dense>& got, const std::vector<Dense>& wanted,
                       const std::vector<double>& limits) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    for (size_t at = 0; at < wanted[i].values().size(); ++at) {
      const float x = got[i].values()[at];
      const float y = wanted[i].values()[at];
      if (std::bit_cast<uint32_t>(x) == std::bit_cast<uint32_t>(y)) continue;
      if (!limits.empty() && std::abs(x - y) <= limits[i]) continue;
      std::ostringstream text;
      text.precision(9);
      text << "element " << at << " of output " << i << " is " << x << ", not " << y;
      if (!limits.empty()) text << " within " << limits[i];
      return text.str();
    }
  }
  return "";
}

std::string fault_of(const Trial& trial) {
  try {
    const std::vector<Dense> unfused = run_unfused(trial.graph());
    const std::vector<Dense> fused = trial.run();
    const std::vector<double>& limits = trial.tolerances();
    std::string fault = difference(fused, formula_outputs(trial.graph()), limits);
    if (!fault.empty()) return "beside the formulas, " + fault;
    fault = difference(fused, unfused, limits);
    return fault.empty() ? "" : "beside the unfused nodes, " + fault;
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace tilefold::graphs
