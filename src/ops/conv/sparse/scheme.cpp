#include "ops/conv/sparse/scheme.hpp"

#include <algorithm>
#include <limits>

#include "kernels/reduce/sparse.hpp"
#include "ops/conv/direct/input_stage.hpp"
#include "ops/conv/direct/sum_cut.hpp"
#include "ops/conv/planning/cost_terms.hpp"
#include "ops/core/output_stage.hpp"

namespace tilefold::impl::conv {
namespace {

// With more vectors than this, the weights of too few inputs fit L1.
constexpr int64_t kMostBundleVectors = 12;

// The cycles of a pixel's chunk beside its products, in loads of a vector. Most are lost at the end
// of its loop, which no CPU can predict.
constexpr double kChunkLoads = 60;
constexpr double kListingCycles = 2;  // For each vector of inputs.
constexpr double kFillingCycles = 2;  // To bring a line of weights into L1.
constexpr double kDenseEfficiency = 0.92;

// Gives about the scratch of one worker, beyond the weights that a dense plan would pack.
int64_t sparse_scratch_bytes(const Problem& problem, const Panels& panels,
                             const SparseScheme& scheme, int64_t dense_sweep) {
  const InputLayout input(problem, panels, scheme.blocks, problem.group_inputs);
  const int64_t pixels = volume(scheme.blocks.block);
  const int64_t tap_words = SumCut(problem, panels).tap_words;
  const int64_t chunks = volume(problem.along_axes(&Axis::taps)) *
                         ceil_div(problem.group_inputs, tap_words) *
                         ceil_div(tap_words, scheme.cut.chunk);
  const int64_t staged_pixels = volume(problem.elements_of(scheme.blocks.block));
  const int64_t floats =
      (input.in_place ? 0 : input.staged_words()) +
      (3 * pixels + OutputStage::staged_tensors(problem) * staged_pixels) *
          (scheme.cut.bundle + 1) * panels.widest() +
      (problem.given_weights ? std::max<int64_t>(scheme.blocks.panels - dense_sweep, 0) : 0) *
          panels.widest() * problem.depth();
  return floats * kFloatBytes + (chunks + 1) * pixels * int64_t{sizeof(Chunk)};
}

}  // namespace

bool may_skip_zeros(const Problem& problem) {
  return !problem.is_int8() && problem.groups == 1 && problem.group_inputs >= 48 &&
         problem.group_outputs >= 40;
}

SparseCut::SparseCut(const Panels& panels, int64_t task_panels, int64_t depth, int64_t pixels,
                     const Cpu& cpu) {
  const int64_t in_panel = panels.widest() / panels.lanes;
  const int64_t vectors = std::min(task_panels * in_panel, panels.run_width() / panels.lanes);
  const Tuning& tuning = cpu.tuning;
  has_few_pixels = pixels <= 2;
  const double filling = kFillingCycles * real(vectors * panels.lanes) / kLineFloats;
  // With very few pixels, the dense GEMM has too few sums to hide their latency.
  dense_cycles =
      std::max(real(vectors * tuning.vector_cycles) / tuning.issue_rate / kDenseEfficiency,
               (real(task_panels) * kFmaLatency + filling) / real(pixels));
  // Eight sums hide the latency of two units. More are no faster, unless they leave fewer bundles.
  const int64_t bundles = std::max(task_panels / ceil_div(8, in_panel),
                                   ceil_div(task_panels, kMostBundleVectors / in_panel));
  bundle = ceil_div(task_panels, bundles);
  const int64_t row_bytes = bundle * panels.widest() * kFloatBytes;
  const int64_t most = std::min(tuning.l1_bytes * 3 / 4 / row_bytes, Chunk::kMostInputs);
  chunk = even_block(ceil_div(depth, panels.lanes), most / panels.lanes) * panels.lanes;
  product_cycles = over_blocks(vectors, bundle * in_panel, [&](int64_t sums) {
    return std::max(real(sums + 1) * tuning.load_cycles, kFmaLatency * 1.1);
  });
  const double chunks = real(ceil_div(depth, chunk) * ceil_div(task_panels, bundle));
  fixed_cycles = chunks * kChunkLoads * tuning.load_cycles / real(depth) +
                 kListingCycles / real(panels.lanes) + filling / real(pixels);
}

// A neighbour on the same core slows the sparse GEMM more than the dense one.
double SparseCut::most_share() const {
  const double share = (0.95 * dense_cycles - fixed_cycles) / product_cycles;
  return has_few_pixels ? std::max(share, 1.0) : share;
}

// In a small problem, taking the sample would show in the time. A plan that seldom finds enough
// zeros is not worth its kernels.
bool SparseCut::is_worth_it(double products) const {
  return most_share() >= (products >= 1e6 ? 0.25 : 1);
}

std::optional<SparseScheme> sparse_scheme(const Problem& problem, int workers, const Cpu& cpu) {
  constexpr int64_t kMostDepth = 1 << 17;
  constexpr int64_t kMostPhases = 64;
  constexpr int64_t kLeastPixels = 24;
  if (!may_skip_zeros(problem) || !problem.finite_weights) return {};
  const Panels panels(problem, cpu);
  const Point extents = problem.along_axes(&Axis::output);
  if (panels.product != Product::f32 || !panels.kind->has_one_group_in_lanes() ||
      problem.depth() > kMostDepth || volume(problem.along_axes(&Axis::phases)) > kMostPhases) {
    return {};
  }
  const double products = real(volume(extents)) * real(problem.depth() * panels.channels);
  const int64_t dense_sweep = panels_in_sweep(problem, panels, cpu);
  // Each block reads all the weights, so large ones want large blocks.
  const bool has_far_weights =
      problem.depth() * panels.channels * kFloatBytes > cpu.tuning.l2_bytes;
  for (int64_t pixels = has_far_weights ? 200 : 128; pixels >= kLeastPixels;
       pixels = pixels * 3 / 4) {
    DirectScheme blocks{block_of_about(pixels, extents, 1)};
    const SparseCut cut(panels, panels.count(), SumCut(problem, panels).tap_words,
                        volume(blocks.block), cpu);
    // Few pixels wait for the packing, which is faster a panel at a time.
    if (problem.given_weights && volume(extents) < kLeastPixels) break;
    if (!cut.is_worth_it(products)) break;
    blocks.skips_columns = can_skip_columns(problem, panels, blocks.block[kWidth], cpu);
    if (problem.given_weights) {
      blocks.panels = std::max<int64_t>(dense_sweep / cut.bundle, 1) * cut.bundle;
    }
    const SparseScheme scheme{blocks, cut};
    const int64_t tasks =
        capped_product(Grid(extents, blocks.block).count(), ceil_div(panels.count(), cut.bundle));
    if ((share_evenly(tasks, workers) || cut.most_share() >= 1) &&
        sparse_scratch_bytes(problem, panels, scheme, dense_sweep) <= cpu.tuning.l2_bytes) {
      return scheme;
    }
  }
  return {};
}

double cycles_after_relu(const Problem& problem, const Cpu& cpu) {
  // Random weights leave half of the inputs, and the deep layers of trained networks far fewer.
  constexpr double kUsualShare = 0.4;
  const std::optional<SparseScheme> scheme =
      problem.follows_relu ? sparse_scheme(with_long_rows(problem), 1, cpu) : std::nullopt;
  if (!scheme) return std::numeric_limits<double>::infinity();
  double share = kUsualShare;
  for (const Axis& axis : problem.axes) share *= share_inside(axis);
  const double inputs = real(volume(problem.along_axes(&Axis::output))) * real(problem.depth());
  const double weights = bytes(real(problem.depth()) * real(problem.group_outputs));
  return overlapped(inputs * scheme->cut.cycles(share), weights * weight_cycles(weights, cpu));
}

}  // namespace tilefold::impl::conv
