// Winograd's plan for a weight gradient: dW = G^T [ sum over tiles of (B^T d B) . (A g A^T) ] G:
// the forward matrices with their roles exchanged, which makes F(3x3, 4x4) of F(4x4, 3x3).
#include "kernels/reduce/gemm.hpp"
#include "ops/conv/gradient/error_bound.hpp"
#include "ops/conv/gradient/planes.hpp"
#include "ops/conv/gradient/totals.hpp"
#include "ops/conv/plan.hpp"
#include "ops/conv/winograd/input.hpp"

namespace tilefold::impl::conv {
namespace {

TiledTensor gradient_tensor(const Problem& problem, const Panels& panels) {
  TiledTensor tensor{{}, problem.tensors[0], problem.groups, panels.run, panels.size};
  for (int i = 0; i < kAxes; ++i) {
    tensor.axes[i] = {.input = problem.axes[i].output,
                      .dilation = std::min(problem.axes[i].dilation, problem.axes[i].output)};
  }
  return tensor;
}

TransformShape exchanged(TransformShape shape, int64_t plane_stride = 0, bool adds_pixels = false) {
  for (Matrix& matrix : shape.matrices) matrix = transposed(matrix);
  shape.plane_stride = plane_stride;
  shape.adds_pixels = adds_pixels;
  return shape;
}

class WinogradGradient final : public ConvPlan {
 public:
  WinogradGradient(const GradientProblem& problem, const GradientScheme& scheme, const Tile& tile,
                   const Cpu& cpu)
      : ConvPlan(scheme.workers),
        scheme_(scheme),
        terms_(problem, tile),
        tiling_(problem, tile),
        longest_run_(std::min(scheme.order.tiles, tiling_.columns())),
        panels_(problem, cpu),
        parts_(panels_, scheme),
        planes_(panels_, scheme, terms_),
        joined_(has_narrow_terms(panels_) ? terms_.count() : 1),
        totals_(problem, panels_, scheme, cpu.target, scratch_),
        transform_input_(
            TiledTensor::input_of(problem, scheme.inputs, terms_.count(), planes_.term_floats),
            tile, input_transform_shape(problem, tile, planes_.input_plane), planes_.input_row,
            longest_run_, cpu, scratch_.each),
        transform_gradient_(gradient_tensor(problem, panels_), tile,
                            exchanged(tile.transform(&WinogradMatrices::output),
                                      planes_.gradient_plane, problem.bias.has_value()),
                            panels_.widest(), longest_run_, cpu, scratch_.each),
        inputs_((is_staged() ? scratch_.shared : scratch_.each).add<Word>(planes_.all_inputs)),
        gradients_(
            (is_staged() ? scratch_.shared : scratch_.each).add<Word>(planes_.all_gradients)),
        sums_(scratch_.each.add<float>(scheme.panels * planes_.sums)),
        result_(scratch_.each.add<float>(totals_.sum_floats(panels_.widest()))),
        bound_(problem, panels_, terms_, scheme, cpu.target, scratch_),
        by_width_(panels_.run_width(), panels_.widest(), [&](int64_t width) {
          return PanelKernels{{panels_.group_inputs, scheme.inputs,
                               [&](int64_t inputs) { return piece_kernels(width, inputs, cpu); }},
                              generate_row_sum(cpu.target, width)};
        }) {
    for (int64_t position = 0; position < tile.positions(); ++position) {
      for (int64_t term = 0; term < terms_.count(); term += joined_) {
        if (joined_ > 1 || terms_.reaches(terms_(0, term), unravel(position, tile.points()))) {
          steps_.push_back({position, term});
        }
      }
    }
  }

 private:
  struct PacedGemm {
    ReduceKernel kernel;
    int64_t steps;
    PrefetchPaces paces;
  };

  struct PieceKernels {
    BySize<PacedGemm> by_tiles;
    std::map<Point, PlaneTransform> inverse_by_taps;
  };

  struct PanelKernels {
    BySize<PieceKernels> by_inputs;
    RowSum add_tiles;
  };

  struct Step {
    int64_t position;
    int64_t term;
  };

  // What one worker's tasks use.
  struct Memory {
    const Pointers& pointers;
    std::byte* shared;
    std::byte* scratch;
  };

  int64_t pieces() const { return ceil_div(panels_.group_inputs, scheme_.inputs); }
  int64_t all_pieces() const { return panels_.count() / panels_.per_run * pieces(); }
  bool is_staged() const { return scheme_.order.schedule == Schedule::staged; }

  PieceKernels piece_kernels(int64_t width, int64_t inputs, const Cpu& cpu) const {
    const auto product = [&](int64_t tiles) {
      const Gemm gemm{.columns = inputs * joined_,
                      .channels = static_cast<int>(width),
                      .depth = tiles,
                      .column_stride = 1,
                      .depth_stride = planes_.input_row,
                      .weight_stride = panels_.widest(),
                      .ending = Ending::partial,
                      .weights_stay_in_l1 = fits_l1(tiles, width + planes_.input_row, cpu)};
      const int64_t steps = gemm_prefetch_steps(cpu, gemm) * terms_.count() / joined_;
      const int64_t other = is_staged() ? planes_.gradient_plane : planes_.sum_plane;
      const PrefetchPaces paces{prefetch_pace(planes_.input_plane * kFloatBytes, steps),
                                prefetch_pace(other * kFloatBytes, steps)};
      return PacedGemm{generate_gemm(cpu, gemm, paces), gemm_prefetch_steps(cpu, gemm), paces};
    };
    const auto inverse = [&](const Point& taps) {
      return generate_plane_transform(cpu.target, exchanged(terms_.weight_transform(taps)),
                                      terms_.tile().strides(planes_.sum_plane),
                                      terms_.strides(scheme_.inputs * width), inputs * width);
    };
    return {{tiling_.count(), scheme_.order.tiles, product}, terms_.by_taps(inverse)};
  }

  void convolve(const Pointers& pointers, const Team& team, std::byte* shared) const override {
    bound_.begin(shared);
    sum(pointers, team, shared);
    if (!bound_.holds(pointers, shared)) *pointers.spoiled = true;
  }

  void sum(const Pointers& pointers, const Team& team, std::byte* shared) const {
    const auto run_stage = [&](int64_t tasks, const auto& run) {
      scratch_.for_each_task(team, shared, tasks, [&](std::byte* scratch, int64_t task) {
        run(Memory{pointers, shared, scratch}, task);
      });
    };
    if (!is_staged()) {
      run_stage(scheme_.order.slices * parts_.count(), [&](const Memory& memory, int64_t task) {
        sum_slice(memory, task / parts_.count(), parts_[task % parts_.count()]);
      });
      return totals_.finish(pointers, team, shared);
    }
    for (int64_t slice = 0; slice < scheme_.order.slices; ++slice) {
      const Range block = nth_block(tiling_.count(), scheme_.order.tiles, slice);
      const int64_t each = all_pieces() + panels_.count();
      run_stage(ceil_div(block.size(), longest_run_) * each,
                [&](const Memory& memory, int64_t task) {
                  transform_shared(memory, block,
                                   nth_block(block.size(), longest_run_, task / each), task % each);
                });
      run_stage(parts_.count(), [&](const Memory& memory, int64_t index) {
        const auto [panels, inputs] = parts_[index];
        const Panel panel = panels_[panels.begin];
        const int64_t piece =
            panels.begin / panels_.per_run * pieces() + inputs.begin / scheme_.inputs;
        multiply(inputs_.in(shared) + piece * planes_.inputs,
                 gradients_.in(shared) + panels.begin * planes_.gradients, block.size(), panel,
                 inputs, true, sums_.in(memory.scratch));
        finish_piece(memory, slice, panel, inputs, sums_.in(memory.scratch));
      });
    }
  }

  void sum_slice(const Memory& memory, int64_t slice, const GradientPart& part) const {
    Word* const inputs = inputs_.in(memory.scratch);
    Word* const gradients = gradients_.in(memory.scratch);
    float* const sums = sums_.in(memory.scratch);
    const Range blocks =
        nth_share(ceil_div(tiling_.count(), scheme_.order.tiles), scheme_.order.slices, slice);
    for (int64_t index = blocks.begin; index < blocks.end; ++index) {
      if (is_interrupted()) return;
      const Range block = nth_block(tiling_.count(), scheme_.order.tiles, index);
      transform_inputs(memory, block, part.panels.begin / panels_.per_run, part.inputs, inputs);
      for (int64_t i = 0; i < part.panels.size(); ++i) {
        const Panel panel = panels_[part.panels.begin + i];
        transform_gradients(memory, block, panel, gradients);
        multiply(inputs, gradients, block.size(), panel, part.inputs, index == blocks.begin,
                 sums + i * planes_.sums);
      }
    }
    for (int64_t i = 0; i < part.panels.size(); ++i) {
      finish_piece(memory, slice, panels_[part.panels.begin + i], part.inputs,
                   sums + i * planes_.sums);
    }
  }

  // `part` counts from the block's first tile. `index` counts the inputs' pieces, and then the
  // gradient's panels.
  void transform_shared(const Memory& memory, Range block, Range part, int64_t index) const {
    const Range tiles{block.begin + part.begin, block.begin + part.end};
    if (const int64_t panel = index - all_pieces(); panel >= 0) {
      Word* const planes = gradients_.in(memory.shared) + panel * planes_.gradients;
      return transform_gradients(memory, tiles, panels_[panel],
                                 planes + part.begin * panels_.widest());
    }
    Word* const planes = inputs_.in(memory.shared) + index * planes_.inputs;
    transform_inputs(memory, tiles, index / pieces(),
                     nth_block(panels_.group_inputs, scheme_.inputs, index % pieces()),
                     planes + part.begin * planes_.input_row);
  }

  void transform_inputs(const Memory& memory, Range tiles, int64_t group, Range inputs,
                        Word* row) const {
    const int64_t first = group * panels_.group_inputs;
    tiling_.for_each_run(tiles, [&](const TileRun& run) {
      transform_input_(memory.pointers.input_data(), run, first_taps_,
                       {first + inputs.begin, first + inputs.end}, row, memory.scratch);
      row += run.tiles * planes_.input_row;
    });
  }

  void transform_gradients(const Memory& memory, Range tiles, const Panel& panel, Word* row) const {
    tiling_.for_each_run(tiles, [&](const TileRun& run) {
      transform_gradient_({memory.pointers.tensors[0]}, run, std::array<Point, 1>{}, panel.outputs,
                          row, memory.scratch);
      row += run.tiles * panels_.widest();
    });
  }

  // Each GEMM prefetches those operands of the next that have waited longest.
  void multiply(const Word* inputs, const Word* gradients, int64_t tiles, const Panel& panel,
                Range channels, bool is_first, float* sums) const {
    const PanelKernels& kernels = by_width_[panel.width];
    const PacedGemm& product = kernels.by_inputs[channels.size()].by_tiles[tiles];
    const Tap only_tap;
    ReduceArguments call{.taps = &only_tap, .tap_count = 1, .resume = is_first ? 0 : 1};
    Prefetches streams;
    for (const auto [position, term] : steps_) {
      const Word* const plane = inputs + position * planes_.input_plane;
      call.input = plane + term * planes_.term_floats;
      call.weights = gradients + position * planes_.gradient_plane;
      call.partial = sums + position * planes_.sum_plane + term * scheme_.inputs * panel.width;
      if (term == 0) {
        const Word* other = is_staged() ? call.weights + planes_.gradient_plane
                                        : as_words(call.partial + planes_.sum_plane);
        streams = {Prefetch{plane + planes_.input_plane, product.paces[0]},
                   Prefetch{other, product.paces[1]}};
      }
      call.prefetch = take_steps(streams, product.steps);
      product.kernel(call);
    }
    const int64_t positions = terms_.tile().positions();
    float* const bias = sums + positions * planes_.sum_plane;
    if (is_first) std::fill_n(bias, panel.width, 0.F);
    if (totals_.wants_bias(channels)) {
      kernels.add_tiles({gradients + positions * planes_.gradient_plane, tiles,
                         panels_.widest() * kFloatBytes, bias});
    }
  }

  void finish_piece(const Memory& memory, int64_t slice, const Panel& panel, Range inputs,
                    const float* sums) const {
    float* const result = result_.in(memory.scratch);
    const auto& by_taps = by_width_[panel.width].by_inputs[inputs.size()].inverse_by_taps;
    const int64_t tap_floats = scheme_.inputs * panel.width;
    for (int64_t index = 0; index < terms_.count(); ++index) {
      const Term term = terms_(0, index);
      by_taps.at(term.taps)({sums + index * tap_floats, result + terms_.offset(term, tap_floats)});
    }
    float* const bias = result + totals_.weight_floats(panel.width);
    bound_.observe(sums, result, panel, inputs, memory.shared, memory.scratch);
    std::copy_n(sums + terms_.tile().positions() * planes_.sum_plane, panel.width, bias);
    totals_.take(slice, panel, inputs, result, memory.pointers, memory.shared);
  }

  GradientScheme scheme_;
  Terms terms_;
  std::vector<Point> first_taps_ = terms_.first_taps();
  Tiling tiling_;
  int64_t longest_run_;
  Panels panels_;
  GradientParts parts_;
  GradientPlanes planes_;
  int64_t joined_;  // The terms in one GEMM.
  GradientTotals totals_;
  InputTransform transform_input_;
  InputTransform transform_gradient_;
  Slot<Word> inputs_;
  Slot<Word> gradients_;
  Slot<float> sums_;  // One for each panel of a task.
  Slot<float> result_;
  GradientErrorBound bound_;
  BySize<PanelKernels> by_width_;
  std::vector<Step> steps_;  // Each is one GEMM.
};

}  // namespace

std::unique_ptr<ConvPlan> make_winograd_gradient(const GradientProblem& problem,
                                                 const GradientScheme& scheme, const Cpu& cpu) {
  return std::make_unique<WinogradGradient>(problem, scheme, scheme.order.tile.value(), cpu);
}

}  // namespace tilefold::impl::conv
