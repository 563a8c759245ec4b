#include "ops/conv/depthwise/schemes.hpp"

#include "ops/conv/depthwise/kernels.hpp"
#include "ops/conv/planning/cost_terms.hpp"
#include "ops/core/tiles/planar_tile.hpp"

namespace tilefold::impl::conv {
namespace {

bool is_plain_depthwise(const Problem& problem, const Panels& panels, const Cpu& cpu) {
  // Each worker packs all the weights that come with the call.
  const int64_t packed = problem.given_weights ? problem.depth() * panels.total_width() : 0;
  return panels.kind->spans_groups && problem.group_inputs == 1 && problem.group_outputs == 1 &&
         panels.product == Product::f32 && problem.prologue.empty() && problem.finite_weights &&
         packed <= cpu.tuning.l2_bytes / 2 / kFloatBytes;
}

// Pixels in the lanes spare two transpositions. But lanes past a row's end and on padding are idle,
// and most weights of a large window find no register.
bool beats_transposing(const Problem& problem, const Target& target) {
  constexpr int64_t kHeldTaps = 9;
  constexpr int64_t kMostTaps = 25;
  constexpr int64_t kMostIdleTaps = 6;
  const int64_t width = problem.axes[kWidth].output;
  const int64_t taps = problem.depth();
  if (taps * (round_up(width, target.lanes) - width) > kMostIdleTaps * width) return false;
  return taps <= kHeldTaps ||
         (width > target.lanes && (taps <= kMostTaps || problem.axes[kHeight].taps == 1));
}

// Gives the cycles of the kernels. Putting a vector of results away takes about three FMAs' time.
double depthwise_cycles(const Problem& problem, const Cpu& cpu) {
  const double outputs = real(volume(problem.elements_of(problem.along_axes(&Axis::output))));
  const double taps = real(problem.depth()) / real(volume(problem.along_axes(&Axis::phases)));
  const Activations all(problem, cpu);
  return overlapped(
      cpu.cycles_for(outputs * real(problem.groups)) * (taps + 3) / cpu.tuning.issue_rate,
      (all.input + all.output) * all.byte_cycles);
}

// Gives a block of about this many tiles. The rows that its windows come back to must stay in L2,
// so a very wide image is taken in strips.
Point interleaved_block(const Problem& problem, const ImageTiles& image, int64_t channels,
                        int64_t tiles, const Cpu& cpu) {
  constexpr int64_t kStripTiles = 8;
  const Axis& height = problem.axes[kHeight];
  const int64_t column_bytes = (height.span(1) + 2 * image.rows().input_step()) *
                               image.columns().input_step() * channels * kFloatBytes;
  const int64_t columns = even_block(image.columns().count(), cpu.tuning.l2_bytes / column_bytes);
  if (height.taps == 1) return image.block_of(tiles);
  if (columns == image.columns().count()) return image.block_of(std::max(tiles, columns));
  return {1, 1, even_block(image.rows().count(), kStripTiles), columns};
}

}  // namespace

std::vector<Scheme> depthwise_schemes(const Problem& whole, const Cpu& cpu, int workers) {
  const Panels panels(whole, cpu);
  if (!is_plain_depthwise(whole, panels, cpu)) return {};
  const Problem problem = with_long_rows(whole);
  auto planar = planar_tiles(problem.axes, problem.input, problem, cpu.target);
  if (!beats_transposing(problem, cpu.target)) planar.reset();
  const auto image = planar ? planar : interleaved_tiles(problem, cpu);
  if (!image) return {};
  const double cycles = depthwise_cycles(problem, cpu);
  workers = workers_worth(cycles, workers);

  std::vector<Scheme> schemes;
  const auto add = [&](const DepthwiseScheme& scheme) {
    const int64_t tasks = capped_product(Grid(image->counts(), scheme.block).count(),
                                         ceil_div(panels.channels, scheme.channels));
    const double all = cycles + real(tasks) * cpu.costs().task;
    schemes.push_back({scheme, workers, in_parallel(all, tasks, workers, cpu)});
  };
  // The largest task fills a part of L2, since a panel brings its neighbours' channels there.
  const int64_t tile_pixels = image->rows().input_step() * image->columns().input_step() +
                              image->rows().output_step() * image->columns().output_step();
  const int64_t most = cpu.tuning.l2_bytes / 2 / kFloatBytes / tile_pixels;
  for (const int64_t parts : {1, 2, 3, 4, 6, 8, 12, 16}) {
    const int64_t tiles = std::min(most, capped_product(volume(image->counts()), panels.channels));
    if (planar) {
      const PlanarTasks tasks(*image, panels.channels, ceil_div(tiles, parts));
      add({true, tasks.block, tasks.channels});
    } else {
      const Point block = interleaved_block(problem, *image, panels.size,
                                            ceil_div(tiles / panels.channels, parts), cpu);
      add({false, block, panels.channels});
      if (workers > 1 && panels.count() > 1) add({false, block, panels.size});
    }
    if (workers == 1) break;
  }
  return schemes;
}

}  // namespace tilefold::impl::conv
