#include "onnx/graph/builder.hpp"

namespace tilefold::onnx {
namespace {

// The session's threads are out of reach until it runs, and the plugin starts none of its own.
class CallingThread : public Executor {
  int workers() const override { return 1; }
  void run(int count, tilefold_job job, void* argument) noexcept override {
    for (int index = 0; index < count; ++index) job(argument, index);
  }
};

Port port_of(const Edge& edge) {
  Port port{edge.name, edge.type, {}};
  for (const Number& extent : edge.shape()) {
    port.shape.push_back(extent.is_sure() ? extent.guess() : -1);
  }
  return port;
}

}  // namespace

size_t Port::size_count() const { return Dims(shape).product(); }

Constant constant_of(const Edge& edge) {
  require(edge.is_fixed(), "its weights are not constants");
  const Dims shape = guesses(edge.shape());
  const Type type = is_float(edge.type) ? Type::f32 : type_of(edge.type);
  if (edge.data && type == type_of(edge.type)) return {edge.data(), type, shape};

  const auto words = std::make_shared<std::vector<float>>(shape.product());
  const Tensor result({words->data(), type}, shape);
  CallingThread thread;
  if (edge.data) {
    reorder({{edge.data(), type_of(edge.type)}, shape}, result, {.executor = &thread});
  } else {
    Builder folder;
    folder.is_folding_ = true;
    folder.network().output(folder.value(edge));
    folder.network()(std::vector<ConstTensor>(), result, {.executor = &thread});
  }
  return {words->data(), type, shape, words};
}

std::optional<float> scalar_of(const Edge& edge) {
  if (!edge.is_fixed() || !product(edge.shape()).is(1)) return {};
  if (is_float(edge.type)) return constant_of(edge).floats()[0];
  if (edge.sizes) return static_cast<float>(edge.sizes->front().guess());
  return {};
}

Value Builder::value(const Edge& edge) {
  if (values_.contains(&edge)) return values_[&edge];
  if (is_folding_ && edge.producer != nullptr) {
    edge.producer->recipe.emit(*this);
  } else if (edge.is_fixed()) {
    set(edge, network().constant(constant_of(edge).tensor()));
  } else {
    const Value input = network().input(static_cast<int>(edge.rank()), type_of(edge.type));
    program_.inputs.push_back(port_of(edge));
    const bool is_narrow = is_float(edge.type) && edge.type != Element::f32;
    set(edge, is_narrow ? network().convert(input, Type::f32) : input);
  }
  return values_[&edge];
}

Numbers Builder::sizes(const Edge& edge) {
  if (edge.is_fixed() && edge.sizes) return *edge.sizes;
  if (!sizes_.contains(&edge)) {
    Numbers numbers;
    for (int64_t count = product(edge.shape()).guess(); count > 0; --count) {
      const Value carrier = network().input(2);
      numbers.emplace_back(carrier.extent(0) - carrier.extent(1));
    }
    program_.inputs.push_back(port_of(edge));
    set(edge, numbers);
  }
  return sizes_[&edge];
}

Numbers Builder::shape(const Edge& edge) {
  if (edge.is_fixed()) return edge.shape();
  const Value tensor = value(edge);
  Numbers extents;
  for (int axis = 0; axis < tensor.rank(); ++axis) extents.emplace_back(tensor.extent(axis));
  return extents;
}

void Builder::add_output(const Edge& edge) {
  if (is_count(edge.type)) {
    const Value nothing = network().constant({nullptr, {0}});
    for (const Number& size : sizes(edge)) {
      network().output(network().reshape(nothing, sizes_of({max(size, 0), max(0 - size, 0)})));
    }
  } else {
    const Value result = value(edge);
    const Type type = type_of(edge.type);
    network().output(result.type() == type ? result : network().convert(result, type));
  }
  program_.outputs.push_back(port_of(edge));
}

}  // namespace tilefold::onnx
