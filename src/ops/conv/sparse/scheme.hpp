// Says how a direct convolution would skip the zeros in its input, and when that pays.
#pragma once

#include <optional>

#include "ops/conv/planning/scheme.hpp"
#include "ops/conv/weights/panels.hpp"

namespace tilefold::impl::conv {

// Whether any plan for these weights may skip zeros. Such a problem must add kUnsignZeros.
bool may_skip_zeros(const Problem& problem);

// How the sparse GEMM cuts the outputs and the depth of a product, and what it then costs.
struct SparseCut {
  // A task has `task_panels` of the panels. `pixels` of them share each chunk of the weights.
  SparseCut(const Panels& panels, int64_t task_panels, int64_t depth, int64_t pixels,
            const Cpu& cpu);

  // Gives the cycles for one input of one pixel, if this share of the inputs is not 0.
  double cycles(double share) const { return fixed_cycles + share * product_cycles; }

  // Gives the share up to which it is clearly faster than the dense GEMM.
  double most_share() const;

  // Whether a problem with so many products should look for zeros at all.
  bool is_worth_it(double products) const;

  int64_t bundle = 1;  // The panels that one kernel call takes.
  int64_t chunk = 1;   // The inputs that it takes.
  double fixed_cycles = 0;
  double product_cycles = 0;
  double dense_cycles = 0;
  bool has_few_pixels =
      false;  // Both GEMMs then wait for the weights, and this has more in flight.
};

// Sparse tasks are larger than dense ones, and must not leave workers idle for it.
inline bool share_evenly(int64_t tasks, int workers) {
  return round_up(tasks, workers) - tasks <= tasks / 6;
}

// A task is one block and one bundle.
struct SparseScheme {
  DirectScheme blocks;  // It also serves those that turn out to be dense. A sweep is whole bundles.
  SparseCut cut;
};

// Gives none if the problem cannot gain by skipping zeros. It must have long rows.
std::optional<SparseScheme> sparse_scheme(const Problem& problem, int workers, const Cpu& cpu);

// Gives the cycles that one worker can be expected to take if it skips the zeros that a ReLU has
// made, or infinity if it cannot.
double cycles_after_relu(const Problem& problem, const Cpu& cpu);

}  // namespace tilefold::impl::conv
