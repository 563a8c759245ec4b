// The kinds of kernel that sum a direct weight gradient. Each is a DirectSums in a file of its own,
// which also says what it costs and what the planner must know of it.
#pragma once

#include <memory>

#include "ops/conv/gradient/direct_sums.hpp"

namespace tilefold::impl::conv {

struct GradientKind {
  // A task may take only some of a group's inputs.
  bool splits_inputs = false;

  // It wants the input staged if the pixels would crowd the caches.
  bool stages_crowded_input = false;

  // Its inner loop goes from pixel to pixel of the input. See DirectScheme.
  bool walks_pixels = false;

  // One call adds a row of pixels to all the taps. Blocks are then whole register tiles wide, and
  // each has a sum of its own beside the slice's.
  bool sums_by_rows = false;

  bool prefetches = true;

  // A slice with fewer pixels would spend too much of its time on putting its results away.
  int64_t least_slice_pixels = 1024;

  // Gives the cycles of the kernel calls for one block of this many pixels, for all channels.
  double (*block_cycles)(const Problem&, const Panels&, const GradientScheme&, const InputLayout&,
                         double pixels, const Cpu&) = nullptr;

  std::unique_ptr<DirectSums> (*make_sums)(const Problem&, const Panels&, const GradientScheme&,
                                           const InputLayout&, const Strides& gradient, const Cpu&,
                                           ScratchLayout&) = nullptr;
};

template <class Sums, class... Arguments>
std::unique_ptr<DirectSums> make_sums_of(Arguments... arguments) {
  return std::make_unique<Sums>(arguments...);
}

extern const GradientKind kGemmGradient;
extern const GradientKind kPairedGradient;
extern const GradientKind kSparseGradient;  // The planner never weighs it, so it has no cost.
extern const GradientKind kWindowGradient;
extern const GradientKind kDotGradient;

// Gives the kind whose sums have the layout of these panels' weights.
inline const GradientKind& gradient_kind(const Panels& panels, const GradientOrder& order = {}) {
  if (order.sparse_panel > 0) return kSparseGradient;
  if (panels.kind->spans_groups) return kWindowGradient;
  if (panels.kind->has_inputs_in_lanes) return kDotGradient;
  return order.in_pairs ? kPairedGradient : kGemmGradient;
}

}  // namespace tilefold::impl::conv
