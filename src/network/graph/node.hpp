// The nodes of a network's graph, as plain data. network.h states what each computes.
#pragma once

#include <bitset>
#include <variant>

#include "network/graph/filters.hpp"
#include "ops/lrn/problem.hpp"
#include "ops/pool/problem.hpp"
#include "ops/resize/resize.hpp"

namespace tilefold::impl::network {

// A node's place in its graph. It also stands for the node's value.
using Id = int;
constexpr Id kNoNode = -1;

// A plain number, or that of a node.
struct Size {
  int64_t number = 0;
  Id node = kNoNode;

  bool is_plain() const { return node == kNoNode; }
};

struct OwnQuantization {
  explicit OwnQuantization(const Quantization& given = {})
      : scales(given.scales.begin(), given.scales.end()),
        zero_points(given.zero_points.begin(), given.zero_points.end()) {}

  Quantization view() const { return {scales, zero_points}; }

  std::vector<float> scales;
  std::vector<int32_t> zero_points;
};

// A norm's own scale and shift, in f32. Either may be absent.
struct Affine {
  SharedConstant scale;
  SharedConstant shift;
};

namespace node {

struct Input {
  int index;
};

struct Literal {
  Shape shape;
  SharedConstant constant;
};

// A linear layer is one too, with a 1x1x1 kernel and the input's last axis as its channels.
struct Conv {
  Shape weights;
  conv::Settings settings;
  std::shared_ptr<Filters> filters;
  std::vector<double> bias{};
  bool is_linear = false;
  OwnQuantization of_input{};
  OwnQuantization of_weights{};

  // If its input may be another value with each pixel doubled, these filters read that value.
  std::shared_ptr<Filters> doubling_filters{};
  Id undoubled = kNoNode;

  int64_t channels() const { return conv::output_channels(weights, settings); }
};

struct Matmul {};

struct Pool {
  pool::Settings settings;
};

struct Lrn {
  lrn::Settings settings;
};

struct Softmax {
  int axis;
};

// Its second input, if it has one, is the operand.
struct Apply {
  PostOpKind kind;
  float alpha = 0;
  float beta = 0;
};

struct Convert {
  OwnQuantization of_input;
  OwnQuantization of_output;
  int axis;
};

// An instance or group norm is these two nodes. The first gives the coefficients that
// ops/norm/coefficients.hpp describes, and the second takes them as its second input. A batch norm
// is the second alone, with constant coefficients.
struct Statistics {
  int64_t groups;
  float epsilon;
  Affine affine;
};
struct Normalize {};

struct LayerNorm {
  Range axes;
  bool subtracts_mean;
  float epsilon;
  Affine affine;
};

struct Sum {
  std::bitset<kMaxRank> axes;
  bool is_mean;
  bool keeps_axes;
};

struct Resize {
  resize::Settings settings;
  std::array<Size, 3> sizes;  // For the axes that have no scale.
};

struct Concat {
  int axis;
};

struct Slice {
  int axis;
  Size start;
  Size stop;
  int64_t step;
};

struct Pad {
  enum class Mode : int32_t { zero, reflect, replicate };  // These have the C ABI's numbers.
  Mode mode;
  std::array<Size, kMaxRank> before;
  std::array<Size, kMaxRank> after;
};

// A phase is one place in the block of pixels that an input pixel becomes.
struct Shuffle {
  int64_t factor;
  int64_t phases;
  bool has_phases_first;
};

struct Reshape {
  std::array<Size, kMaxRank> shape;
};

struct Transpose {
  Order axes;
};

// These two give sizes, not tensors.
struct Extent {
  int axis;
};

struct Arithmetic {
  enum class Kind : int32_t { add, sub, mul, div, mod, min, max };  // As in the C ABI.
  Kind kind;
  Size left;
  Size right;
};

}  // namespace node

struct Node {
  using Op =
      std::variant<node::Input, node::Literal, node::Conv, node::Matmul, node::Pool, node::Lrn,
                   node::Softmax, node::Apply, node::Convert, node::Statistics, node::Normalize,
                   node::LayerNorm, node::Sum, node::Resize, node::Concat, node::Slice, node::Pad,
                   node::Shuffle, node::Reshape, node::Transpose, node::Extent, node::Arithmetic>;

  Op op;
  std::vector<Id> inputs{};
  int rank = 0;
  Type type = Type::f32;

  // One of the caller's nodes may become several here, which then share its number.
  int number = 0;
  std::string_view name{};

  std::vector<Id> absorbed{};  // The nodes that rewrites have folded into this one.

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&op);
  }
  template <class Kind>
  Kind* as() {
    return std::get_if<Kind>(&op);
  }
  template <class... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(op) || ...);
  }
};

// Gives how often each node is read on the way to the outputs, which count too. inputs_of(id) lists
// the values that a node reads.
template <class InputsOf>
std::vector<int> count_readers(size_t nodes, std::span<const Id> outputs,
                               const InputsOf& inputs_of) {
  std::vector<int> readers(nodes);
  for (const Id output : outputs) ++readers[output];
  for (Id id = static_cast<Id>(nodes) - 1; id >= 0; --id) {
    if (readers[id] == 0) continue;
    for (const Id input : inputs_of(id)) ++readers[input];
  }
  return readers;
}

}  // namespace tilefold::impl::network
