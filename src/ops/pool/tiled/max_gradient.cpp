// The plan for a maximum's gradient. A task goes down a strip of the image, and finds the winners
// of a few rows of windows just before the inputs gather from them. So each is found once, and its
// note is still in the cache.
#include <algorithm>

#include "ops/core/by_size.hpp"
#include "ops/pool/tiled/max_kernels.hpp"
#include "ops/pool/tiled/plans.hpp"

namespace tilefold::impl::pool {
namespace {

class MaxGradientPlan final : public Plan {
 public:
  MaxGradientPlan(const Problem& problem, const ImageTiles& windows, const ImageTiles& inputs,
                  const Cpu& cpu, int workers)
      : Plan(workers), problem_(problem), windows_(windows), inputs_(inputs) {
    cut(cpu, workers);
    const int64_t columns = inputs.columns().most_inputs(block_[kWidth]);
    note_strides_ = Strides::dense({1, 1, note_rows(), columns}, spread_stride(panel_));
    notes_ = scratch_.each.add<float>(note_strides_.pixel[kBatch]);
    kernels_ = {problem.channels, panel_, [&](int64_t channels) {
                  return Kernels{
                      generate_winners(problem, windows, note_strides_, channels, cpu.target),
                      generate_gather(problem, inputs, note_strides_, channels, cpu.target)};
                }};
  }

  Explanation explain() const override {
    return {{"gather tiled", concat("tasks of ", block_[kHeight], "x", block_[kWidth],
                                    " register tiles by ", panel_, " channels")},
            "The maxima are found again, and each input gathers the gradients of those it holds."};
  }

 private:
  struct Kernels {
    TileKernel find_winners;
    TileKernel gather;
  };

  // Gives the most rows of notes that are held: a new row of tiles, and those still in use.
  int64_t note_rows() const {
    return windows_.rows().output_step() + inputs_.rows().most_inputs(1) - 1;
  }

  // The scratch must not depend on the batch, so neither does the cut.
  void cut(const Cpu& cpu, int workers) {
    constexpr int64_t kMostChannels = 1024;
    constexpr int64_t kMostRows = 64;
    constexpr int64_t kLeastRows = 8;  // Each block finds the winners along its edges again.
    const Point counts = inputs_.counts();
    panel_ = std::min(problem_.channels, even_block(ceil_div(problem_.channels, kLineFloats),
                                                    kMostChannels / kLineFloats) *
                                             kLineFloats);
    const int64_t tile_bytes = note_rows() * inputs_.columns().input_step() * panel_ * kFloatBytes;
    block_[kWidth] = even_block(counts[kWidth], cpu.tuning.l2_bytes / 2 / tile_bytes);
    const int64_t strips = counts[kDepth] * ceil_div(problem_.channels, panel_) *
                           ceil_div(counts[kWidth], block_[kWidth]);
    const int64_t rows = ceil_div(counts[kHeight], ceil_div(workers, strips));
    block_[kHeight] = even_block(counts[kHeight], std::clamp(rows, kLeastRows, kMostRows));
  }

  // Tasks are in the order [block][panel].
  void compute(const Run& run) const override {
    const Grid grid(inputs_.counts(), block_);
    const int64_t panels = ceil_div(problem_.channels, panel_);
    scratch_.for_each_task(
        run.team, run.shared, grid.count() * panels, [&](std::byte* own, int64_t task) {
          go_down(grid[task / panels], nth_block(problem_.channels, panel_, task % panels),
                  notes_.in(own), run);
        });
  }

  void go_down(Box tiles, Range channels, float* notes, const Run& run) const {
    const Kernels& kernels = kernels_[channels.size()];
    Box windows = tiles;
    windows[kWidth] = inputs_.columns().inputs_of(tiles[kWidth]);
    Range held;  // The rows of windows that have notes.
    const auto note_at = [&](int64_t row, int64_t column) {
      return note_strides_.at(notes, {0, 0, row - held.begin, column - windows[kWidth].begin});
    };
    const Range rows = tiles[kHeight];
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      tiles[kHeight] = {row, row + 1};
      const Range wanted = inputs_.rows().inputs_of(tiles[kHeight]);
      while (wanted.size() > 0 && held.end < wanted.end) {
        const int64_t next = std::max(held.end, wanted.begin) / windows_.rows().output_step();
        windows[kHeight] = {next, next + 1};
        const Range fresh = windows_.rows().outputs_of(windows[kHeight]);
        held = keep_notes(notes, held, {std::min(wanted.begin, fresh.begin), fresh.end});
        TileArguments call = windows_.arguments_for(windows);
        call.input = problem_.input.at(run.call.input_values().data,
                                       windows_.first_input(corner_of(windows)), channels.begin);
        call.factors = note_at(fresh.begin, windows[kWidth].begin);
        kernels.find_winners(call);
      }
      const Point first = inputs_.first_input(corner_of(tiles));
      void* const result = problem_.tensors[0].at(
          run.extras.tensors[0], inputs_.first_output(corner_of(tiles)), channels.begin);
      TileArguments call = inputs_.arguments_for(tiles);
      call.input = problem_.grad_output->at(run.call.output.data, first, channels.begin);
      call.factors = note_at(first[kHeight], first[kWidth]);
      call.tensors = &result;
      kernels.gather(call);
    }
  }

  // Moves the rows that are both held and `next` to their new places, and gives `next`.
  Range keep_notes(float* notes, Range held, Range next) const {
    const int64_t row = note_strides_.pixel[kHeight];
    if (held.begin < next.begin && next.begin < held.end) {
      std::copy(notes + (next.begin - held.begin) * row, notes + held.size() * row, notes);
    }
    return next;
  }

  Problem problem_;
  ImageTiles windows_;
  ImageTiles inputs_;
  Point block_{1, 1, 1, 1};
  int64_t panel_ = 1;
  Strides note_strides_;
  Slot<float> notes_;
  BySize<Kernels> kernels_;
};

}  // namespace

std::unique_ptr<Plan> make_max_gradient_plan(const Problem& problem, const Cpu& cpu, int workers) {
  // Three rows of windows are open at once, and each takes two registers.
  constexpr int64_t kMostTaps = 3;
  // A tile's rows of input may all share a set of L1.
  constexpr int64_t kMostRows = 7;
  constexpr int64_t kMostColumns = 4;
  const auto is_small = [](const Axis& axis) {
    return axis.taps <= kMostTaps && axis.dilation == 1;
  };
  std::array<Axis, kAxes> transposed;
  std::ranges::transform(problem.axes, transposed.begin(), &Axis::transposed);
  const std::array tensors{problem.input, problem.grad_output.value(), problem.tensors[0]};
  if (problem.kind != Kind::max || !std::ranges::all_of(problem.axes, is_small) ||
      !ImageTiles::suits(problem.axes) || !ImageTiles::suits(transposed) ||
      !std::ranges::all_of(tensors, &Strides::has_contiguous_channels)) {
    return nullptr;
  }
  const Axis& width = transposed[kWidth];
  const Axis& height = problem.axes[kHeight];
  const int64_t rows = even_block(height.output, (kMostRows - height.taps) / height.stride + 1);
  const ImageTiles windows(problem.axes, rows, 1);
  const ImageTiles inputs(transposed, 2 / height.stride,
                          even_block(width.output, kMostColumns / width.phases));
  if (!windows.is_regular() || !inputs.is_regular()) return nullptr;
  return std::make_unique<MaxGradientPlan>(problem, windows, inputs, cpu, workers);
}

}  // namespace tilefold::impl::pool
