// Binds a network's calls on arrays. network_nodes.cpp binds the methods that build one.
#include "network.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "bindings.hpp"

namespace tilefold::python {
namespace {

// The tensors of one call. The arrays of its outputs are allocated only if it computes.
struct NetworkCall {
  NetworkCall(SharedNetwork& network, const nb::tuple& arrays, nb::handle out, bool computes) {
    for (const nb::handle array : arrays) inputs.push_back(views.input(array, "an input"));
    const std::vector<Dims> shapes = network.output_shapes(inputs);
    const bool is_list = nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out);
    const nb::tuple given = is_list ? nb::tuple(out) : nb::make_tuple(out);
    if (!out.is_none() && given.size() != shapes.size()) {
      throw std::invalid_argument("network: out must have an array for each of the " +
                                  std::to_string(shapes.size()) + " outputs, but has " +
                                  std::to_string(given.size()));
    }
    for (size_t i = 0; i < shapes.size(); ++i) {
      const nb::object array = out.is_none() ? nb::none() : nb::object(given[i]);
      const Destination destination{array, nb::handle(Py_None)};
      const Form form{shapes[i], layout_for(shapes[i]), network.output_types()[i]};
      const Output output = computes ? views.result(destination, form)
                                     : Output{array, views.planned_result(destination, form)};
      results.append(output.array);
      outputs.push_back(output.tensor);
    }
  }

  Layout layout_for(const Dims& shape) const {
    const bool is_like_input = !inputs.empty() && inputs[0].shape().size() == shape.size();
    return is_like_input ? layout_of(inputs[0]) : Layout::channels_first;
  }

  Views views{"network"};
  std::vector<ConstTensor> inputs;
  std::vector<Tensor> outputs;
  nb::list results;
};

nb::list run_network(SharedNetwork& network, const nb::tuple& inputs, nb::handle out) {
  const NetworkCall call(network, inputs, out, true);
  call.views.write(
      [&] { network.use([&](const Network& graph) { graph(call.inputs, call.outputs); }); });
  return call.results;
}

void prepare_network(SharedNetwork& network, const nb::tuple& inputs, nb::handle out) {
  const NetworkCall call(network, inputs, out, false);
  network.use([&](const Network& graph) { graph.prepare(call.inputs, call.outputs); });
}

nb::list steps_of(SharedNetwork& network, const nb::tuple& inputs, nb::handle out) {
  const NetworkCall call(network, inputs, out, false);
  return to_list(
      network.use([&](const Network& graph) { return graph.steps(call.inputs, call.outputs); }));
}

nb::list profile_of(SharedNetwork& network, const nb::tuple& inputs, nb::handle out) {
  const NetworkCall call(network, inputs, out, true);
  std::vector<tilefold::Step> steps;
  call.views.write([&] {
    network.use([&](const Network& graph) { steps = graph.profile(call.inputs, call.outputs); });
  });
  return to_list(steps);
}

nb::list shapes_of(SharedNetwork& network, const nb::tuple& arrays) {
  Views views("network");
  std::vector<ConstTensor> inputs;
  for (const nb::handle array : arrays) inputs.push_back(views.input(array, "an input"));
  nb::list shapes;
  for (const Dims& shape : network.output_shapes(inputs)) shapes.append(to_tuple(shape));
  return shapes;
}

}  // namespace

Network& SharedNetwork::to_build() {
  if (users_ > 0) {
    throw std::invalid_argument("network: a call is running, so the graph can no longer change");
  }
  known_shapes_.clear();
  return network_;
}

void SharedNetwork::output(tilefold_value number) {
  to_build().output(value(number));
  output_types_.push_back(value(number).type());
}

std::vector<Dims> SharedNetwork::output_shapes(const std::vector<ConstTensor>& inputs) {
  const auto is_like = [](const ConstTensor& a, const ConstTensor& b) {
    return a.shape() == b.shape() && a.type() == b.type();
  };
  if (known_shapes_.empty() || !std::ranges::equal(inputs, known_inputs_, is_like)) {
    known_shapes_ = network_.output_shapes(inputs);
    known_inputs_ = inputs;
  }
  return known_shapes_;
}

nb::list to_list(const std::vector<tilefold::Step>& steps) {
  nb::list list;
  for (const tilefold::Step& step : steps) {
    nb::list nodes;
    for (const Value node : step.nodes) nodes.append(node.c_value());
    list.append(nb::make_tuple(step.label, step.operations, step.plan, nodes, step.seconds));
  }
  return list;
}

void bind_network(nb::module_& module) {
  module.attr("MAX_RANK") = int{TILEFOLD_MAX_RANK};
  module.attr("MAX_INPUTS") = int{TILEFOLD_MAX_INPUTS};
  module.attr("MAX_OUTPUTS") = int{TILEFOLD_MAX_OUTPUTS};
  nb::class_<SharedNetwork> network_class(module, "Network");
  network_class.def(nb::init<>())
      .def("run", &run_network, "inputs"_a, "out"_a.none())
      .def("prepare", &prepare_network, "inputs"_a, "out"_a.none())
      .def("steps", &steps_of, "inputs"_a, "out"_a.none())
      .def("profile", &profile_of, "inputs"_a, "out"_a.none())
      .def("output_shapes", &shapes_of, "inputs"_a);
  bind_nodes(module, network_class);
}

}  // namespace tilefold::python
