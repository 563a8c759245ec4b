// Collects the sums of the slices, adds them up in order, and writes them in the caller's layout.
#pragma once

#include "kernels/common/row_sum.hpp"
#include "ops/conv/gradient/scheme.hpp"
#include "ops/conv/weights/pack.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl::conv {

class GradientTotals {
 public:
  GradientTotals(const GradientProblem& problem, const Panels& panels, const GradientScheme& scheme,
                 const Target& target, Scratch& space);

  // A sum is a piece of the weights' gradient, and after it the panel's part of the bias gradient,
  // which only the piece with the first inputs has to fill.
  int64_t weight_floats(int64_t width) const { return unpack_ ? unpack_->piece_words(width) : 0; }
  int64_t sum_floats(int64_t width) const { return weight_floats(width) + width; }
  bool wants_bias(Range inputs) const { return bias_ && inputs.begin == 0; }

  void take(int64_t slice, const Panel& panel, Range inputs, float* sum, const Pointers& pointers,
            std::byte* shared) const;

  // Adds up and writes what `take` has left. It is called after all slices.
  void finish(const Pointers& pointers, const Team& team, std::byte* shared) const;

 private:
  float* place(int64_t copy, const Panel& panel, Range inputs, std::byte* shared) const;
  void deliver(const Panel& panel, Range inputs, float* sum, const Pointers& pointers) const;

  Panels panels_;
  GradientScheme scheme_;
  std::optional<Strides> bias_;
  std::optional<Packer> unpack_;
  int64_t pieces_;  // The pieces of each panel.
  int64_t copy_floats_;
  Slot<float> copies_;
  BySize<RowSum> add_;
};

}  // namespace tilefold::impl::conv
