// A convolution's weights and options, and the drivers that it has made for the shapes it has seen.
#pragma once

#include <bitset>
#include <memory>
#include <span>

#include "ops/conv/driver.hpp"
#include "ops/conv/weights/own_weights.hpp"
#include "ops/conv/planning/planner.hpp"

namespace tilefold::impl::conv {

struct Call {
  Tensor input;
  Tensor output;
  std::span<const Tensor> operands{};
  Resources resources{};
  Quantizations quantization{};
};

class Layer {
 public:
  Layer(const Tensor& weights, const std::optional<Tensor>& bias, const Settings& settings,
        const Cpu& cpu);
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;

  Shape output_shape(const Shape& input) const { return geometry_.output_shape(input); }
  int64_t scratch_bytes(const Call& call) const;
  void prepare(const Call& call) const;
  void run(const Call& call) const;
  void set_weights(const Tensor& weights, const std::optional<Tensor>& bias,
                   const Resources& resources);

  // For explaining plans, and for trying each of them.
  Problem problem_of(const Call& call) const;
  void run_with(const Driver& driver, const Plan& plan, const Call& call) const;
  std::optional<std::string> reason_to_stay_direct() const;
  bool has_tiles() const { return !menu_.tiles.empty(); }
  Menu menu(const Problem& problem) const;
  const Cpu& cpu() const { return cpu_; }

 private:
  // All that belongs to one set of shapes, strides and workers.
  struct Entry {
    Plan plan;
    std::unique_ptr<Driver> driver;  // None for an empty batch.
    int64_t scratch_bytes = 0;
  };

  void store_bias(const Tensor& bias) const;
  std::optional<std::string> lasting_reason_to_stay_direct() const;  // Whatever the weights.
  Menu choose_menu() const;
  bool must_be_exact(const Tensor& weights) const;
  std::bitset<kMostTiles> usable_tiles(const Problem& problem) const;  // With the weights of now.
  Entry make_entry(const Call& call, const Cpu& cpu) const;
  std::shared_ptr<const Entry> find(const Call& call, Keep keep) const;
  const float* transformed_weights(const Plan& plan) const;

  Geometry geometry_;
  Problem base_;
  Cpu cpu_;
  Panels panels_;
  OwnWeights weights_;
  PostOpChain post_ops_;
  std::span<float> bias_;  // In post_ops_, if there is one.
  Menu menu_;
  bool is_handmade_ = false;  // The weights of now are, and so take no tile of the menu.
  PlanCache<Entry> entries_;
};

}  // namespace tilefold::impl::conv
