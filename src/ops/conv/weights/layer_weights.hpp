// A layer's weights: its packed copy of them, and what calls need to know of their values. The
// layers of a network's plans share one, whatever their padding, bias and post-ops.
#pragma once

#include "ops/conv/weights/own_weights.hpp"

namespace tilefold::impl::conv {

class LayerWeights {
 public:
  LayerWeights(const Tensor& weights, const Settings& settings, const Cpu& cpu);
  LayerWeights(const LayerWeights&) = delete;
  LayerWeights& operator=(const LayerWeights&) = delete;

  const Shape& shape() const { return geometry_.weights(); }
  Type type() const { return base_.weight_type; }
  const Cpu& cpu() const { return cpu_; }  // The one to plan for.
  const OwnWeights& packed() const { return packed_; }

  bool look_handmade() const { return look_handmade_; }  // If so, they never use Winograd.
  float size() const { return size_; }
  const float* input_weights() const { return input_weights_.data(); }

  // As OwnWeights::replace, for weights of the same shape and type.
  void replace(const Tensor& weights, const Resources& resources,
               const std::function<void()>& finish);

 private:
  void study(const Tensor& weights);

  Geometry geometry_;
  Problem base_;
  Cpu cpu_;
  OwnWeights packed_;
  bool look_handmade_ = false;
  float size_ = 1;
  std::vector<float> input_weights_;  // Only if Winograd may run on floating-point numbers.
};

// Gives weights with these values and settings. Equal ones share one copy for as long as any lives,
// so a model pays once for tied weights, and for the graphs of its different shapes. They must not
// be replaced.
std::shared_ptr<LayerWeights> share_weights(const Tensor& weights, const Settings& settings,
                                            const Cpu& cpu);

}  // namespace tilefold::impl::conv
