#include "onnx/islands/worth.hpp"

#include <algorithm>
#include <cmath>

namespace tilefold::onnx {
namespace {

// Times are in nanoseconds on one core. They and the shares below are rounded from timings beside
// the CPU provider, towards less gain.
constexpr double kMultiplyAdd = 0.02;
constexpr double kPass = 0.15;         // Over an element, which fusion or a view saves.
constexpr double kReorder = 0.2;       // Of an element, between their layout and ours.
constexpr double kIsland = 30'000;     // To enter an island.
constexpr double kStages = 7'000;      // To start the three of Winograd's.
constexpr double kPlanning = 300'000;  // For each convolution, when the size is new.

double guessed(const Numbers& shape) {
  return static_cast<double>(std::max<int64_t>(product(shape).guess(), 0));
}

double elements(const Edge& edge) { return edge.worked_shape ? guessed(edge.shape()) : 0; }

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, node.op) != ops.end();
}

bool suits_winograd(const Node& node, const Numbers& weights) {
  return guessed(part(weights, 2)) >= 3 && std::ranges::max(node.integers("strides", {1})) == 1 &&
         weights[0].guess() >= 16 && weights[1].guess() >= 16 &&
         guessed(part(node.output().shape(), 2)) >= 36;
}

// What Tilefold saves, as a share of a convolution's time at the peak rate of f32. The CPU provider
// has fast kernels for two dimensions with many channels, and otherwise copies out every window.
double share_saved(const Node& node, const Numbers& weights) {
  const double taps = guessed(part(weights, 2));
  const Integers strides = node.integers("strides", {1});
  const bool is_planar = weights.size() == 4;
  const bool is_depthwise = weights[1].is(1) && node.integer("group", 1) > 1;
  if (node.op == "ConvTranspose") return 0.3;
  if (node.op == "QLinearConv" || node.input().made_by("DequantizeLinear") != nullptr) {
    if (!node.recipe.multiplies_integers) return -0.5;
    // Without VNNI, the CPU provider's product of unsigned bytes is faster, since it may saturate.
    const Edge& bytes = node.op == "Conv" ? node.input().producer->input() : node.input();
    if (bytes.type == Element::s8) return suits_winograd(node, weights) ? 0.2 : 0.02;
    return suits_winograd(node, weights) ? 0.2 : -0.4;
  }
  if (suits_winograd(node, weights)) return 0.5;
  if (is_depthwise) return is_planar ? 0.5 : 5;
  if (taps == 1) return 0.02;
  if (!is_planar) return 0.4;
  if (weights[1].guess() >= 16) return 0.02;
  return std::ranges::max(strides) == 1 ? 1 : 0.25;
}

double convolution_gain(const Node& node) {
  const Numbers& weights = node.input(node.op == "QLinearConv" ? 3 : 1).shape();
  const Edge& side = node.op == "ConvTranspose" ? node.input() : node.output();
  const double time = elements(side) * guessed(part(weights, 1)) * kMultiplyAdd;
  // A signal has a new length in most calls, and an image a new size in some.
  double planning = 0;
  if (!are_sure(part(node.output().shape(), 2))) planning = weights.size() == 3 ? 1 : 0.1;
  const double start = suits_winograd(node, weights) ? kStages : 0;
  return time * share_saved(node, weights) - start - planning * kPlanning;
}

// A product of matrices is about level, but cutting into attention loses ONNX Runtime its fusions.
// Attention grows with the square of a guess, so guesses are cut to a usual number of tokens.
double product_gain(const Node& node) {
  const bool is_turned = node.op == "Gemm" && node.integer("transA", 0) != 0;
  const Numbers& left = node.input().shape();
  double time = kMultiplyAdd;
  for (const Number& extent : joined(node.output().shape(), {is_turned ? left[0] : left.back()})) {
    time *= std::min(guessed({extent}), extent.is_sure() ? HUGE_VAL : 1024);
  }
  return -time * (node.input(1).is_fixed() ? 0.005 : 0.25);
}

double gain(const Node& node) {
  if (is_convolution(&node)) return convolution_gain(node);
  if (is_one_of(node, {"Gemm", "MatMul"})) return product_gain(node);
  // The CPU provider fuses the other common ones itself.
  const bool saves_pass = is_one_of(node, {"BatchNormalization", "Concat", "InstanceNormalization",
                                           "Mul", "PRelu", "Pad", "Resize", "Slice", "Transpose"});
  return saves_pass ? elements(node.output()) * kPass : 0;
}

}  // namespace

bool is_convolution(const Node* node) {
  return is_one_of(*node, {"Conv", "ConvTranspose", "QLinearConv"});
}

bool is_worthwhile(const Island& island) {
  double total = -kIsland;
  for (const Node* node : island.emitted) total += gain(*node);
  for (const auto* edges : {&island.inputs, &island.outputs}) {
    for (const Edge* edge : *edges) total -= elements(*edge) * kReorder;
  }
  return total > 0;
}

}  // namespace tilefold::onnx
