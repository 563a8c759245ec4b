#include "torch_network.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "host_threads.hpp"

namespace tilefold::python {
namespace {

Dims dense_strides(const Dims& shape, const std::vector<size_t>& order) {
  std::array<int64_t, TILEFOLD_MAX_RANK> strides{};
  int64_t span = 1;
  for (size_t place = order.size(); place > 0; --place) {
    const size_t axis = order[place - 1];
    strides.at(axis) = span;
    span *= std::max<int64_t>(shape[axis], 1);
  }
  return std::span<const int64_t>(strides).first(shape.size());
}

}  // namespace

TorchNetwork::TorchNetwork(SharedNetwork& network, std::vector<Result> results)
    : network_(&network), results_(std::move(results)) {}

nb::list TorchNetwork::run(const nb::tuple& tensors, int threads) {
  Views views("network");
  PastCall call{.threads = threads};
  call.inputs.reserve(tensors.size());
  for (const nb::handle tensor : tensors) {
    call.inputs.push_back(views.torch_input(tensor, "an input"));
  }
  nb::list results;
  for (const Dims& shape : network_->output_shapes(call.inputs)) {
    const auto& [like, order] = results_.at(call.outputs.size());
    const Output output = views.torch_result(like, shape, dense_strides(shape, order));
    results.append(output.array);
    call.outputs.push_back(output.tensor);
  }
  network_->use(
      [&](const Network& graph) { graph(call.inputs, call.outputs, HostThreads(threads).call()); });
  last_ = std::move(call);
  return results;
}

nb::list TorchNetwork::last_steps() {
  if (last_.outputs.empty()) return {};
  const PastCall call = last_;
  return to_list(network_->use([&](const Network& graph) {
    return graph.steps(call.inputs, call.outputs, HostThreads(call.threads).call());
  }));
}

}  // namespace tilefold::python
