// A graph for tests. It can build itself as a network, whole or a node at a time, and knows each
// node's formula and values.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reference/formula.hpp"
#include "reference/random.hpp"
#include "reference/resize.hpp"
#include "tilefold/tilefold.hpp"

namespace tilefold::graphs {

using reference::Formula;
using reference::Index;
using reference::Random;
using reference::Shape;
using reference::View;

// A tensor's values in row-major order. Copies share them.
class Dense {
 public:
  Dense() = default;
  Dense(const Shape& shape, const std::function<double(const Index&)>& element);

  const View& view() const { return view_; }
  const Shape& shape() const { return view_.shape; }
  const std::vector<float>& values() const { return *values_; }
  double peak() const;

  ConstTensor tensor() const { return {view_.data, shape()}; }
  // The values in a type that holds them, as the bytes of a channels-first tensor.
  std::vector<std::byte> bytes_as(Type type) const;

 private:
  std::shared_ptr<std::vector<float>> values_;
  View view_;
};

bool is_float(Type type);
double round_to(Type type, double value);

using Id = size_t;  // A node's place in its graph.

struct Node {
  using Values = std::vector<Value>;
  using Views = std::vector<View>;

  std::string name;
  std::vector<Id> inputs;
  Type type;
  std::function<Value(Network&, const Values&)> add;
  std::function<Formula(const Views&)> formula;
  bool rounds = true;  // Whether its result may be rounded to its type.
  Dense values{};      // By the formulas, with every node's result rounded.

  bool has_weights() const { return name.starts_with("conv ") || name.starts_with("dense"); }
};

struct ConvSpec {
  int64_t channels = 0;  // 0 keeps the input's.
  int64_t kernel = 3;
  std::optional<int64_t> padding{};  // By default, half of the window.
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool transposed = false;
  bool has_bias = true;
  bool has_relu = false;  // As one of its own post-ops.
  Algorithm algorithm = Algorithm::automatic;
};

// Each function adds one node, with drawn parameters that keep values at a size of about 1. An
// 8-bit tensor always has the same scale, and a zero point that follows from its type.
class Graph {
 public:
  explicit Graph(uint64_t seed = 1) : parameters_(seed), seed_(seed) {}

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Id>& inputs() const { return inputs_; }
  const std::vector<Id>& outputs() const { return outputs_; }
  Shape shape(Id x) const { return nodes_[x].values.shape(); }
  Type type(Id x) const { return nodes_[x].type; }

  // Adds every node and output, and gives the nodes' values.
  std::vector<Value> build(Network& network) const;
  std::string text() const;

  // The values lie within `reach` of `centre`. They have no sway on the parameters, so one network
  // runs the graphs that differ only in the sizes of their inputs.
  Id input(const Shape& shape, Type type = Type::f32, double centre = 0, double reach = 1);
  Id constant(const Shape& shape, Type type = Type::f32);
  void output(Id x) { outputs_.push_back(x); }

  Id conv(Id x, const ConvSpec& spec = {});  // An 8-bit input gets s8 weights.
  Id linear(Id x, int64_t outputs);
  Id matmul(Id left, Id right);
  Id pool(Id x, PoolKind kind, int64_t window, int64_t stride);
  Id lrn(Id x);
  Id softmax(Id x, int axis);
  Id apply(Id x, const PostOp& op);
  Id apply(Id x, const PostOp& op, Id y);
  Id apply_by_channel(Id x, int32_t kind);  // With a constant operand.
  Id relu(Id x) { return apply(x, PostOp::relu()); }
  Id convert(Id x, Type to);
  // `groups` is for a group norm, and the axes for a layer or RMS norm.
  Id norm(Id x, int32_t kind, int64_t groups = 1, int axis = 1, int axis_count = 1);
  Id reduce(Id x, int32_t kind, const Shape& axes, bool keeps_axes = true);
  Id resize(Id x, const reference::ResizeReference& resize);
  Id resize_like(Id x, Id model, ResizeMode mode);  // To the extents of another value.
  Id upsample(Id x);                                // To the nearest, by 2.

  Id concat(const std::vector<Id>& parts, int axis = 1);
  Id slice(Id x, int axis, int64_t start, int64_t stop = kEnd, int64_t step = 1);
  Id part(Id x, int index, int count, int axis = 1);  // Of a split.
  Id pad(Id x, PadMode mode, const Shape& before, const Shape& after);
  Id pad_to_multiple(Id x, int64_t multiple);  // The last axis, by arithmetic on its extent.
  Id pixel_shuffle(Id x, int64_t factor, ShuffleOrder order = ShuffleOrder::channels_first);
  Id reshape(Id x, const Shape& shape);
  Id flatten(Id x);                 // To (N, C, pixels), by extents.
  Id reshape_like(Id x, Id model);  // Likewise.
  Id transpose(Id x, const Shape& axes);

 private:
  Id add(Node node);
  template <class Add, class Compute>
  Id add_unary(const std::string& name, Id x, bool rounds, const Add& add_to,
               const Compute& compute);
  Dense draw(const Shape& shape, double centre, double reach, Type type = Type::f32);

  Random parameters_;
  uint64_t seed_;
  std::vector<Node> nodes_;
  std::vector<Id> inputs_;
  std::vector<Id> outputs_;
};

}  // namespace tilefold::graphs
