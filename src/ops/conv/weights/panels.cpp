#include "ops/conv/weights/panels.hpp"

#include "kernels/reduce/dot.hpp"
#include "kernels/reduce/gemm.hpp"
#include "kernels/reduce/matrix_gemm.hpp"
#include "kernels/reduce/window.hpp"

namespace tilefold::impl::conv {
namespace {

Reduction choose_reduction(const Problem& problem, int64_t lanes) {
  if (problem.needs_gemm) return Reduction::gemm;
  if (!problem.is_int8() && problem.group_outputs <= kMostDotChannels &&
      problem.group_inputs >= 2 * lanes) {
    return Reduction::dot;
  }
  if (problem.groups == 1) return Reduction::gemm;
  // With one group to a vector, the GEMM fills as many lanes, but wants more than one input.
  const int64_t groups = window_groups(lanes, problem.group_inputs, problem.group_outputs);
  return groups >= (problem.group_inputs == 1 ? 1 : 2) ? Reduction::window : Reduction::gemm;
}

int64_t gemm_panel(const Problem& problem, const Target& target) {
  const int64_t channels = problem.group_outputs;
  // The widest tile that still has six rows or so, which keeps both loads and latency hidden.
  const int64_t vectors = ceil_div(channels, target.lanes);
  int64_t widest = target.registers / 8;
  if (widest == 2 && vectors % 6 == 3) widest = 3;  // Rather than leave a lone vector.
  // Weights that come with the call are packed in scratch, a panel at least.
  constexpr int64_t kMostScratchFloats = 4 << 20;
  if (problem.given_weights) {
    widest = std::min(widest, kMostScratchFloats / target.lanes / problem.depth());
  }
  return std::min(channels, even_block(vectors, widest) * target.lanes);
}

int64_t window_panel(const Problem& problem, int64_t lanes) {
  // Wide, so that memory is read in order, but with few enough weights to stay in L1.
  int64_t limit = std::max<int64_t>(256 / problem.group_inputs, 64);
  // Scratch holds a panel's weights and the input of all its taps, so many taps make it narrow.
  if (problem.given_weights) limit = std::min(limit, (1 << 16) / problem.depth());
  const int64_t unit =
      window_groups(lanes, problem.group_inputs, problem.group_outputs) * problem.group_outputs;
  const int64_t channels = problem.output_channels();
  return std::min(channels, even_block(ceil_div(channels, unit), limit / unit) * unit);
}

Product choose_product(const Problem& problem, Reduction reduction, const Target& target) {
  const bool is_gemm = reduction == Reduction::gemm;
  // Without VNNI, the instruction for bytes saturates, and that for 16 bits does not.
  if (problem.is_int8()) return is_gemm && target.has_u8s8 ? Product::u8s8 : Product::s16;
  const bool is_bf16 = problem.input.type == Type::bf16 && problem.weight_type == Type::bf16;
  return is_gemm && is_bf16 && target.multiplies_bf16() ? Product::bf16 : Product::f32;
}

int64_t inputs_in_word(Product product, Reduction reduction) {
  if (product == Product::f32 || reduction == Reduction::window) return 1;
  return product == Product::u8s8 ? 4 : 2;
}

// Matrices take the depth in equal steps.
int64_t words_in_group(int64_t inputs, int64_t in_word, bool uses_matrices) {
  const int64_t words = ceil_div(inputs, in_word);
  return uses_matrices ? round_up(words, even_block(words, jit::MatrixShape::kMost)) : words;
}

bool can_join_taps(const Problem& problem) {
  constexpr int64_t kMostTaps = 2048;  // A long sum cannot be cut within a joined row.
  const Axis& width = problem.axes[kWidth];
  return width.taps > 1 && width.taps <= kMostTaps && width.stride <= width.taps &&
         width.dilation == 1 && width.phases == 1 && !problem.must_skip_padding();
}

}  // namespace

Panels::Panels(const Problem& problem, const Target& target)
    : reduction(choose_reduction(problem, target.lanes)),
      channels(problem.output_channels()),
      group_inputs(problem.group_inputs),
      group_outputs(problem.group_outputs),
      lanes(target.lanes),
      run(reduction == Reduction::window ? channels : group_outputs),
      size(reduction == Reduction::window ? window_panel(problem, lanes)
                                          : gemm_panel(problem, target)),
      per_run(ceil_div(run, size)),
      row_taps(problem.axes[kWidth].taps_in_phase()),
      product(choose_product(problem, reduction, target)),
      uses_matrices(target.has_matrices && (product == Product::bf16 || product == Product::u8s8)),
      in_word(inputs_in_word(product, reduction)),
      group_words(words_in_group(group_inputs, in_word, uses_matrices)),
      joins_taps(uses_matrices && group_words < jit::MatrixShape::kMost && can_join_taps(problem)),
      step(matrix_step(group_words * (joins_taps ? problem.axes[kWidth].taps : 1))),
      converts_input(reduction == Reduction::window),
      compensates(product == Product::u8s8 &&
                  (problem.has_input_zero_points || problem.input.type == Type::s8)) {}

Panels Panels::for_winograd() const {
  Panels panels = *this;
  panels.product = is_integer(product) ? Product::s16 : Product::f32;
  panels.uses_matrices = panels.joins_taps = panels.compensates = false;
  panels.in_word = inputs_in_word(panels.product, reduction);
  panels.group_words = ceil_div(group_inputs, panels.in_word);
  return panels;
}

int64_t Panels::tile_pixels(const Target& target) const {
  if (reduction == Reduction::window) return window_tile_pixels(target, row_taps);
  if (uses_matrices) return kMatrixTilePixels;
  return reduction == Reduction::dot ? dot_tile_pixels(target, size, row_taps)
                                     : gemm_tile_pixels(target, size);
}

Panel Panels::operator[](int64_t index) const {
  const int64_t runs_before = quotient(index, per_run);
  const int64_t place = index - runs_before * per_run;
  const Range within = nth_block(run, size, place);
  const Range outputs{runs_before * run + within.begin, runs_before * run + within.end};
  const Range groups = reduction != Reduction::window
                           ? Range{runs_before, runs_before + 1}
                           : Range{outputs.begin / group_outputs, outputs.end / group_outputs};
  return {outputs,
          {groups.begin * group_inputs, groups.end * group_inputs},
          width_of(outputs.size()),
          runs_before * run_width() + place * widest()};
}

}  // namespace tilefold::impl::conv
