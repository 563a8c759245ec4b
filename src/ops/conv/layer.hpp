// This layer runs a convolution for inference. It holds its own packed copy of the weights.
#pragma once

#include <bitset>
#include <memory>
#include <span>

#include "ops/conv/plan.hpp"
#include "ops/conv/planning/planner.hpp"
#include "ops/conv/weights/layer_weights.hpp"
#include "ops/core/operation.hpp"
#include "ops/core/tiny_data.hpp"

namespace tilefold::impl::conv {

class Layer : public Operation {
 public:
  Layer(const Tensor& weights, const std::optional<Tensor>& bias, const Settings& settings,
        const Cpu& cpu);

  // A network's layer meets only one shape. So it takes whichever tile suits that, and transforms
  // floating-point weights in each call, which takes far less memory and little more time.
  Layer(std::shared_ptr<LayerWeights> weights, const std::optional<Tensor>& bias,
        const Settings& settings);

  Shape output_shape(const Shape& input) const override { return geometry_.output_shape(input); }
  std::string command_line(const Call& call) const override;
  void make_ready(const Plan& plan, const Call& call) const override;
  void set_weights(const Tensor& weights, const std::optional<Tensor>& bias,
                   const Resources& resources);

  // With these, tests and benchmarks try other plans than the chosen one.
  Problem problem_of(const Call& call) const;
  Menu menu(const Problem& problem) const;
  void run_with(const ConvPlan& plan, const Call& call) const;

  // With these, a network computes a box of the output at a time. The call has the tensors of that
  // part, and `axes` says where its windows lie. It has the bits of the whole, if its tiles are
  // some of the whole's, and if it treats denormals as the whole input's sample says.
  std::unique_ptr<ConvPlan> plan_part(const Call& call, const std::array<Axis, kAxes>& axes,
                                      const std::optional<Tile>& tile) const;
  PixelSize size_of_input(const ConvPlan& plan, const Call& call, const Point& pixel) const;
  void run_part(const ConvPlan& plan, const Call& call, Denormals denormals) const;

 private:
  // The constructor's arguments, kept for the log. The tensors' data pointers are no longer valid.
  struct Arguments {
    std::optional<Tensor> bias;
    Settings settings;
  };

  Layer(std::shared_ptr<LayerWeights> weights, const std::optional<Tensor>& bias,
        const Settings& settings, bool may_store_tiles);

  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  int variant_of(const Call& call) const override;
  void execute(const Plan& plan, const Call& call) const override;
  void add_rivals(const Call& call, Explanation& explanation) const override;

  Problem with_operands(Problem problem, const Call& call) const;
  void store_bias(const Tensor& bias) const;
  Menu choose_menu() const;
  std::optional<std::string> lasting_reason_to_stay_direct() const;  // It holds for any weights.
  std::string reason_to_stay_direct() const;
  bool may_use_winograd(const Problem& problem) const;                 // With the present weights.
  std::bitset<kMostTiles> usable_tiles(const Problem& problem) const;  // With the present weights.
  const Word* transformed_weights(const ConvPlan& plan) const;
  Denormals denormals_of(const ConvPlan& plan, const Call& call) const;

  Arguments arguments_;
  Geometry geometry_;
  Problem base_;
  std::vector<PostOp> prologue_;
  std::shared_ptr<LayerWeights> weights_;
  std::span<float> bias_;  // It lies in post_ops_, if there is one.
  Menu menu_;              // Its tiles are those that it stores.
};

}  // namespace tilefold::impl::conv
