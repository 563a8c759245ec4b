// Judges whether Winograd has computed a weight gradient accurately enough.
//
// The error follows the size of the sums in the transformed domain. Those can be far larger than
// the result, as where the input has a fill value that the output's gradient masks out. Sizes are
// taken as maxima, which do not depend on how the work is shared, so neither does the verdict.
// Where terms cancel within those sums, a sample of the two tensors still shows their size.
#pragma once

#include "kernels/common/row_peak.hpp"
#include "ops/conv/gradient/planes.hpp"
#include "ops/core/by_size.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl::conv {

class GradientErrorBound {
 public:
  GradientErrorBound(const GradientProblem& problem, const Panels& panels, const Terms& terms,
                     const GradientScheme& scheme, const Target& target, Scratch& space);

  void begin(std::byte* shared) const;

  // Takes one slice's sums for some inputs of a panel, and the piece that was made of them.
  void observe(const float* sums, const float* piece, const Panel& panel, Range inputs,
               std::byte* shared, std::byte* scratch) const;

  // Gives the verdict, after all slices. A result that is not finite does not hold.
  bool holds(const Pointers& pointers, std::byte* shared) const;

 private:
  // One term at one position, which adds its error to the taps with this weight.
  struct Plane {
    int64_t position;  // Its offset in the sums.
    int64_t first_row;
    float weight;
  };

  void observe_inputs(const float* sums, const float* piece, const Panel& panel, Range inputs,
                      std::byte* shared) const;

  GradientProblem problem_;
  int64_t taps_;
  int64_t channels_;
  int64_t piece_inputs_;
  double error_of_peak_;
  double most_estimate_;  // Of the whole result's error.
  double error_of_term_;
  std::vector<Plane> planes_;
  BySize<RowPeak> by_width_;
  Slot<float> task_peaks_;
  Slot<float> peaks_;        // [tap][output channel], and then those of the sums.
  Slot<float> input_peaks_;  // [input channel][result, sums], if those are the caller's filters.
};

}  // namespace tilefold::impl::conv
