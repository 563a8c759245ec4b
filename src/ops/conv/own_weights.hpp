// A layer's copy of its weights, which direct kernels read as it is, and Winograd's forms of it.
#pragma once

#include "kernels/finite.hpp"
#include "ops/conv/geometry.hpp"
#include "ops/conv/winograd/weights.hpp"
#include "ops/plan_cache.hpp"

namespace tilefold::impl::conv {

class OwnWeights {
 public:
  OwnWeights(const Tensor& weights, const Geometry& geometry, const Panels& panels,
             const Target& target);

  const float* packed() const { return packed_.floats(); }
  bool finite() const { return finite_; }

  // Made when first asked for, by any thread.
  const float* transformed(Tile tile) const;

  // Nothing else may use them meanwhile.
  void replace(const Tensor& weights, const Resources& resources);

 private:
  struct Form {
    Tile tile;
    WeightTransform transform;
    Buffer planes;
  };

  struct Repacking {
    Packer pack;
    FiniteCheck is_finite;
    Workspace space;
  };

  const float* find(Tile tile) const;
  std::span<float> piece(const Panel& panel) const;
  void transform(const Form& form, int64_t index) const;

  const Geometry& geometry_;
  Panels panels_;
  Target target_;
  int64_t depth_;  // Weights of one output channel.
  Buffer packed_;
  bool finite_ = true;
  PlanCache<Repacking> repackings_;

  // Read and changed under the quick lock, and made under the slow one.
  ForkSafeLocks& locks_ = ForkSafeLocks::next();
  mutable std::list<Form> forms_;
};

}  // namespace tilefold::impl::conv
