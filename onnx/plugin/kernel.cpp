#include "onnx/plugin/kernel.hpp"

#include <algorithm>

namespace tilefold::onnx {
namespace {

void find_places(std::vector<Port>& ports, const std::vector<Ort::ConstValueInfo>& edges) {
  std::unordered_map<std::string, size_t> places;
  for (size_t place = 0; place < edges.size(); ++place) places[edges[place].GetName()] = place;
  for (Port& port : ports) port.place = places.at(port.name);
}

int64_t size_at(const void* data, Element type, size_t index) {
  if (type == Element::s64) return static_cast<const int64_t*>(data)[index];
  if (type == Element::s32) return static_cast<const int32_t*>(data)[index];
  return static_cast<const uint8_t*>(data)[index];
}

void set_size_at(void* data, Element type, size_t index, int64_t size) {
  if (type == Element::s64) static_cast<int64_t*>(data)[index] = size;
  if (type == Element::s32) static_cast<int32_t*>(data)[index] = static_cast<int32_t>(size);
  if (type == Element::boolean) static_cast<uint8_t*>(data)[index] = static_cast<uint8_t>(size);
}

void add_input(const Port& port, Ort::ConstValue value, std::vector<ConstTensor>& inputs) {
  const Integers shape = value.GetTensorTypeAndShapeInfo().GetShape();
  if (shape.size() != port.shape.size() || (is_count(port.type) && shape != port.shape)) {
    throw Error(TILEFOLD_INVALID_ARGUMENT,
                "'" + port.name + "' does not have the rank or the length that the model implies");
  }
  const void* data = value.GetTensorRawData();
  if (!is_count(port.type)) {
    inputs.push_back({{data, type_of(port.type)}, shape});
    return;
  }
  for (size_t index = 0; index < port.size_count(); ++index) {
    const int64_t size = Number(size_at(data, port.type, index)).guess();
    inputs.push_back({nullptr, {std::max<int64_t>(size, 0), std::max<int64_t>(-size, 0)}});
  }
}

// `shapes` has those of all the network's outputs.
void add_output(const Port& port, const Ort::KernelContext& context,
                const std::vector<Dims>& shapes, std::vector<Tensor>& outputs) {
  if (!is_count(port.type)) {
    const Dims& shape = shapes[outputs.size()];
    void* data =
        context.GetOutput(port.place, shape.begin(), shape.size()).GetTensorMutableRawData();
    outputs.push_back({{data, type_of(port.type)}, shape});
    return;
  }
  void* data = context.GetOutput(port.place, port.shape).GetTensorMutableRawData();
  for (size_t index = 0; index < port.size_count(); ++index) {
    const Dims& shape = shapes[outputs.size()];
    set_size_at(data, port.type, index, shape[0] - shape[1]);
    outputs.emplace_back(nullptr, shape);
  }
}

}  // namespace

Kernel::Kernel(Program program, Ort::ConstNode node, ThreadCount& threads)
    : OrtNodeComputeInfo{}, program_(std::move(program)), threads_(threads) {
  find_places(program_.inputs, node.GetInputs());
  find_places(program_.outputs, node.GetOutputs());
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<Kernel*>(self)->run(Ort::KernelContext(context)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void Kernel::run(const Ort::KernelContext& context) const {
  std::vector<ConstTensor> inputs;
  inputs.reserve(program_.inputs.size());
  for (const Port& port : program_.inputs) add_input(port, context.GetInput(port.place), inputs);
  const std::vector<Dims> shapes = program_.network.output_shapes(inputs);
  std::vector<Tensor> outputs;
  outputs.reserve(shapes.size());
  for (const Port& port : program_.outputs) add_output(port, context, shapes, outputs);
  SessionThreads threads(context, threads_.in(context));
  program_.network(inputs, outputs, {.executor = &threads});
  threads.check();
}

}  // namespace tilefold::onnx
