// The weights of a convolution node. They stay plain until the graph is fixed, so that rewrites can
// still change them, and are then packed once for all plans.
#pragma once

#include "network/graph/constant.hpp"
#include "ops/conv/weights/layer_weights.hpp"

namespace tilefold::impl::network {

class Filters {
 public:
  // `weights` are a view of `plain`. They must be row-major for any of the changes below.
  Filters(SharedConstant plain, const Tensor& weights, const conv::Settings& settings)
      : plain_(std::move(plain)), weights_(weights), settings_(settings) {}

  explicit Filters(std::shared_ptr<conv::LayerWeights> packed) : packed_(std::move(packed)) {}

  // Weights of 16 bits would be rounded again by any arithmetic.
  bool is_plain_f32() const { return plain_ && weights_.type == Type::f32; }

  // These give changed filters, and need plain f32 ones.

  // Multiplies each output channel. Gives none if a weight would come near the ends of f32's range.
  std::shared_ptr<Filters> scaled(std::span<const double> factors) const;

  // Takes output channel c * phases + p to p * (channels / phases) + c.
  std::shared_ptr<Filters> with_phases_first(int64_t phases) const;

  // Of a kernel of 3 taps on a doubled image, gives the phases of 2 taps on the image itself, with
  // the phases first. Gives none unless their weights are sure to be finite.
  //
  //   y[2i - 1] = (w0 + w1) x[i - 1] + w2 x[i]      y[2i] = w0 x[i - 1] + (w1 + w2) x[i]
  std::shared_ptr<Filters> for_doubled_input() const;

  // Scales the plain weights where they lie if no others read them, which spares packing a copy.
  // No other thread may use them meanwhile.
  void scale_in_place() noexcept;

  // Packs them and frees the plain copy, unless that is done. It holds no lock while it works,
  // since it may be interrupted.
  void pack(const Cpu& cpu);

  const std::shared_ptr<conv::LayerWeights>& packed() const { return packed_; }

 private:
  // Calls visit(output channel, elements) for each stretch of weights that serves one output.
  template <class Visit>
  void for_each_stretch(const Visit& visit) const;

  int64_t taps() const { return weights_.shape.elements() / weights_.shape[0] / weights_.shape[1]; }
  const float* floats() const { return static_cast<const float*>(weights_.data); }
  std::vector<float> peaks() const;
  Constant changed() const;

  SharedConstant plain_;
  Tensor weights_;
  conv::Settings settings_;
  std::shared_ptr<conv::LayerWeights> packed_;

  // The changes that packing will make.
  std::vector<double> factors_;
  int64_t phases_ = 1;
  bool doubles_ = false;

  std::vector<float> peaks_;  // The size of each output's largest weight, once it is known.
};

}  // namespace tilefold::impl::network
