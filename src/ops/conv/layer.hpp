// This layer runs a convolution for inference. It holds its own packed copy of the weights.
#pragma once

#include <bitset>
#include <memory>
#include <span>

#include "ops/conv/plan.hpp"
#include "ops/conv/planning/planner.hpp"
#include "ops/conv/weights/own_weights.hpp"
#include "ops/core/operation.hpp"

namespace tilefold::impl::conv {

class Layer : public Operation {
 public:
  Layer(const Tensor& weights, const std::optional<Tensor>& bias, const Settings& settings,
        const Cpu& cpu);

  Shape output_shape(const Shape& input) const override { return geometry_.output_shape(input); }
  std::string command_line(const Call& call) const override;
  void set_weights(const Tensor& weights, const std::optional<Tensor>& bias,
                   const Resources& resources);

  // With these, tests and benchmarks try other plans than the chosen one.
  Problem problem_of(const Call& call) const;
  Menu menu(const Problem& problem) const;
  void run_with(const ConvPlan& plan, const Call& call) const;

 private:
  // The constructor's arguments, kept for the log. The tensors' data pointers are no longer valid.
  struct Arguments {
    Tensor weights;
    std::optional<Tensor> bias;
    Settings settings;
  };

  std::unique_ptr<Plan> make_plan(const Call& call, int variant, const Cpu& cpu) const override;
  int variant_of(const Call& call) const override;
  void execute(const Plan& plan, const Call& call) const override;
  void make_ready(const Plan& plan, const Call& call) const override;
  void add_rivals(const Call& call, Explanation& explanation) const override;

  void store_bias(const Tensor& bias) const;
  Menu choose_menu() const;
  std::optional<std::string> lasting_reason_to_stay_direct() const;  // It holds for any weights.
  std::string reason_to_stay_direct() const;
  void study(const Tensor& weights);
  std::bitset<kMostTiles> usable_tiles(const Problem& problem) const;  // With the present weights.
  const Word* transformed_weights(const ConvPlan& plan) const;

  Arguments arguments_;
  Geometry geometry_;
  Problem base_;
  OwnWeights weights_;
  std::span<float> bias_;  // It lies in post_ops_, if there is one.
  Menu menu_;

  // These describe the present weights.
  bool is_handmade_ = false;  // Weights that look made by hand never use Winograd.
  float weight_size_ = 1;
  std::vector<float> input_weights_;  // Only if the menu has tiles for floating-point numbers.
};

}  // namespace tilefold::impl::conv
