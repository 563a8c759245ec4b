#include "ops/conv/kinds/kind.hpp"

#include "kernels/reduce/dot.hpp"
#include "kernels/reduce/window.hpp"

namespace tilefold::impl::conv {

const KernelKind& choose_kind(const Problem& problem, const Target& target) {
  const bool is_narrow = problem.is_int8() || problem.is_bf16();
  const KernelKind& gemm = target.has_matrices && is_narrow ? matrix_kind() : gemm_kind();
  if (problem.needs_gemm) return gemm;
  // A single vector of inputs will do if many taps share the cost of adding up its lanes.
  const bool has_long_sum = problem.groups == 1 && problem.group_outputs == 1 &&
                            problem.depth() >= int64_t{8} * target.lanes;
  if (!problem.is_int8() && problem.group_outputs <= kMostDotChannels &&
      problem.group_inputs >= int64_t{has_long_sum ? 1 : 2} * target.lanes) {
    return dot_kind();
  }
  if (problem.groups == 1) return gemm;
  // With one group to a vector, the GEMM fills as many lanes, but wants more than one input.
  const int64_t groups = window_groups(target.lanes, problem.group_inputs, problem.group_outputs);
  return groups >= (problem.group_inputs == 1 ? 1 : 2) ? window_kind() : gemm;
}

}  // namespace tilefold::impl::conv
