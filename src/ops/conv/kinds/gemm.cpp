// The two kinds of GEMM, on vectors and on matrix registers. Both multiply one word of input by a
// panel of one group's outputs, and they cut the same panels.
#include "kernels/reduce/gemm_steps.hpp"
#include "kernels/reduce/matrix_gemm.hpp"
#include "ops/conv/kinds/setup.hpp"
#include "ops/conv/planning/cost_terms.hpp"

namespace tilefold::impl::conv {
namespace {

void cut_for_gemm(Panels& panels, const Problem& problem, const Cpu& cpu) {
  // The widest tile that still has six rows or so keeps both loads and latency hidden.
  const int64_t vectors = ceil_div(problem.group_outputs, panels.lanes);
  int64_t widest = cpu.target.tile_vectors();
  if (widest == 2 && vectors % 6 == 3) widest = 3;  // That leaves no lone vector.
  // Weights that come with the call are packed in scratch, a panel at least.
  constexpr int64_t kMostScratchFloats = 4 << 20;
  if (problem.given_weights) {
    widest = std::min(widest, kMostScratchFloats / panels.lanes / problem.depth());
  }
  panels.size = std::min(problem.group_outputs, even_block(vectors, widest) * panels.lanes);

  if (problem.is_int8()) {
    // Without VNNI, the instruction for bytes saturates, and that for 16 bits does not.
    panels.fill_words(problem.splits_pairs ? Product::u8s8 : cpu.target.int8_product());
    // A word of bytes takes three instructions where two of 16 bits take four.
    if (problem.splits_pairs) panels.extra_rows = panels.group_words / 4;
  } else if (problem.is_bf16() && cpu.multiplies_bf16()) {
    panels.fill_words(Product::bf16);
  }
}

std::optional<Gemm::Extras> extras_of(const Panels& panels) {
  if (panels.extra_rows == 0) return std::nullopt;
  return Gemm::Extras{panels.group_words, panels.group_words + panels.list_rows()};
}

Gemm gemm_of(const RowSetup& row, const TapRow& taps, int64_t rows) {
  const bool resumes = row.table.has_chunks() && !SumCut(row.problem, row.panels).is_long;
  return {.rows = static_cast<int>(rows),
          .columns = row.columns,
          .channels = static_cast<int>(row.channels),
          .depth = row.table.tap_depth(),
          .taps = taps,
          .row_stride = row.input.output_stride(row.scheme.row_axis),
          .column_stride = row.input.output_stride(kWidth),
          .tap_stride = taps.dilation * row.input.strides.pixel[kWidth],
          .weight_tap_stride = weight_tap_stride(row.problem, row.panels, row.channels),
          .ending = resumes ? Ending::as_told : Ending::epilogue,
          .weights_stay_in_l1 = row.table.entry_depth() < kShallowDepth,
          .product = row.panels.product,
          .has_start = row.panels.compensates,
          .extras = extras_of(row.panels)};
}

class GemmKind final : public KernelKind {
 public:
  constexpr GemmKind()
      : KernelKind({.name = "gemm", .stacks_rows = true, .chunks_weights = true}) {}

  void cut(Panels& panels, const Problem& problem, const Cpu& cpu) const override {
    cut_for_gemm(panels, problem, cpu);
  }

  int64_t tile_pixels(const Panels& panels, const Cpu& cpu) const override {
    return gemm_tile_pixels(cpu, panels.size);
  }

  int64_t staged_pitch(const Panels& panels, int64_t channels) const override {
    return unaliased_stride(panels.words_of(channels));
  }

  double cycles(const Panels& panels, int64_t channels, int64_t rows, int64_t columns, double depth,
                const Cpu& cpu) const override {
    const double instructions = cpu.target.instructions_for(panels.product);
    const int vector_cycles = cpu.tuning.vector_cycles;
    const double tiles = real(ceil_div(columns, gemm_tile_pixels(cpu, channels)));
    const double pixels = real(rows * columns) / tiles;
    const double vectors = real(ceil_div(channels, panels.lanes));
    const double multiplying = instructions * pixels * vectors * vector_cycles;
    const double loading = pixels / most_gemm_steps(cpu.target) + vectors * vector_cycles;
    const double arithmetic =
        std::max(std::max(multiplying, loading) / cpu.tuning.issue_rate, kFmaLatency);
    const double step = arithmetic + bytes(vectors * real(panels.lanes)) * cpu.costs().weight_stall;
    return tiles * (depth * step + vector_cycles * pixels * vectors + cpu.costs().gemm_tile);
  }

  double slowdown(const DirectSetup& setup) const override {
    return 1 + setup.crowding() / real(ceil_div(setup.panels.size, setup.panels.lanes));
  }

  int64_t prefetch_steps(const RowSetup& row) const override {
    return gemm_prefetch_steps(row.cpu, gemm_of(row, row.taps, 1));
  }

  ReduceKernel generate(const RowSetup& row, int64_t rows, const PrefetchPaces& paces,
                        const Epilogue& epilogue) const override {
    return generate_gemm(row.cpu, gemm_of(row, row.taps, rows), paces, epilogue);
  }
};

class MatrixKind final : public KernelKind {
 public:
  constexpr MatrixKind()
      : KernelKind({.name = "amx",
                    .stores_vectors_apart = true,
                    .adds_vectors = true,
                    .stacks_rows = true,
                    .rows_run_on = true,
                    .can_skip_columns = false,
                    .uses_matrices = true}) {}

  // Matrices take the depth in equal steps, and a row of taps with few inputs in one.
  void cut(Panels& panels, const Problem& problem, const Cpu& cpu) const override {
    constexpr int64_t kMostJoinedTaps = 2048;  // A long sum cannot be cut within a joined row.
    cut_for_gemm(panels, problem, cpu);
    const Axis& width = problem.axes[kWidth];
    panels.group_words = round_up(panels.group_words, even_block(panels.group_words, kStrip));
    panels.joins_taps = panels.group_words < kStrip && width.taps > 1 &&
                        width.taps <= kMostJoinedTaps && width.stride <= width.taps &&
                        width.dilation == 1 && width.phases == 1 && !problem.must_skip_padding();
    panels.step = matrix_step(panels.group_words * (panels.joins_taps ? width.taps : 1));
  }

  int64_t tile_pixels(const Panels& /*panels*/, const Cpu& /*cpu*/) const override {
    return kMatrixTilePixels;
  }

  int64_t staged_pitch(const Panels& panels, int64_t channels) const override {
    return gemm_kind().staged_pitch(panels, channels);
  }

  double cycles(const Panels& panels, int64_t channels, int64_t rows, int64_t columns, double depth,
                const Cpu& cpu) const override {
    const Costs& costs = cpu.costs();
    const int64_t positions = rows * columns;
    const int64_t vectors = ceil_div(channels, kStrip);
    const double steps = depth / real(panels.step);
    const double products = over_blocks(ceil_div(positions, kStrip), 2, [&](int64_t strips) {
      return over_blocks(vectors, 2, [&](int64_t across) {
        const double sums = real(strips * across);
        return steps * (costs.matrix_product * sums + costs.matrix_load * real(strips + across)) +
               sums * costs.matrix_store;
      });
    });
    // The last tile's epilogue has no multiplications to hide behind.
    const double epilogue = real(vectors) * costs.matrix_epilogue;
    return std::hypot(products, real(positions) * epilogue) +
           real(std::min(positions, kMatrixTilePixels)) * epilogue;
  }

  double slowdown(const DirectSetup& /*setup*/) const override { return 1; }

  int64_t prefetch_steps(const RowSetup& row) const override {
    return matrix_prefetch_steps(matrix_gemm_of(row, row.scheme.rows));
  }

  ReduceKernel generate(const RowSetup& row, int64_t rows, const PrefetchPaces& paces,
                        const Epilogue& epilogue) const override {
    return generate_matrix_gemm(row.cpu.target, matrix_gemm_of(row, rows), paces, epilogue);
  }

 private:
  static constexpr int64_t kStrip = jit::MatrixShape::kMost;

  static MatrixGemm matrix_gemm_of(const RowSetup& row, int64_t rows) {
    const Panels& panels = row.panels;
    const int64_t depth = panels.depth(row.problem);
    MatrixGemm gemm{gemm_of(row, {}, rows), panels.step, row.table.longest_chunk(),
                    depth * panels.lanes};
    gemm.depth = row.table.entry_depth();
    gemm.weight_stride = panels.lanes;
    gemm.weights_stay_in_l1 = depth * panels.widest() * kFloatBytes <= row.cpu.tuning.l1_bytes / 4;
    return gemm;
  }
};

constexpr GemmKind kGemmKind;
constexpr MatrixKind kMatrixKind;

}  // namespace

const KernelKind& gemm_kind() { return kGemmKind; }
const KernelKind& matrix_kind() { return kMatrixKind; }

}  // namespace tilefold::impl::conv
