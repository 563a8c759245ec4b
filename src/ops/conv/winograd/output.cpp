#include "ops/conv/winograd/output.hpp"

#include <bit>

#include "ops/core/output_meter.hpp"

namespace tilefold::impl::conv {
namespace {

OutputStage stage_for_runs(const Problem& problem, const Panels& panels, Point block,
                           int64_t longest_run, Point steps, const Target& target,
                           ScratchLayout& layout) {
  block[kWidth] *= longest_run;
  for (int i = 0; i < kAxes; ++i) steps[i] *= problem.axes[i].phases;
  OutputBlocks blocks = output_blocks(problem, panels, block);
  blocks.extents = block;  // A block has one phase, and one of the interleaved tilings.
  blocks.every = steps;
  blocks.kernel_steps = kEveryRow;
  return {problem, blocks, target, layout};
}

constexpr int64_t kMostTilesAtOnce = 16;

// The sums of so many stay in L1. To the epilogue they are sheets, so a tile must have only one.
int64_t tiles_at_once(const Point& outputs, const Panels& panels, const Tuning& tuning) {
  if (outputs[kDepth] > 1) return 1;
  const int64_t tile_bytes = volume(outputs) * panels.widest() * kFloatBytes;
  return std::clamp<int64_t>(tuning.l1_bytes / 4 / tile_bytes, 1, kMostTilesAtOnce);
}

// It takes a few lanes at a time, so that it is vectorised. A pixel has whole vectors.
template <class Value>
float energy_of(size_t channels, const Value& value) {
  std::array<float, 4> sums{};
  for (size_t first = 0; first < channels; first += sums.size()) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += value(first + i) * value(first + i);
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

}  // namespace

OutputTransform::OutputTransform(const Problem& problem, const Panels& panels, const Terms& terms,
                                 const PlaneLayout& planes, int64_t longest_run, const Cpu& cpu,
                                 ScratchLayout& layout)
    : axes_(problem.axes),
      panels_(panels),
      terms_(terms),
      has_bias_(problem.has_bias),
      outputs_(terms.tile().outputs),
      fold_(terms.tile().fold),
      steps_(Tiling(problem, terms.tile()).steps()),
      planes_(planes),
      output_(stage_for_runs(problem, panels, outputs_, longest_run, steps_, cpu.target, layout)),
      tiles_at_once_(tiles_at_once(outputs_, panels, cpu.tuning)),
      sums_(layout.add<float>(tiles_at_once_ * volume(outputs_) * panels.widest())),
      bias_(layout.add<float>(problem.has_bias ? panels.widest() : 0)) {
  if (!problem.is_int8()) {
    guard_.emplace(Guard{{problem, terms},
                         {problem, terms, cpu.target},
                         {problem, panels, terms.tile(), output_, cpu, layout}});
  }
  TransformShape shape = terms.tile().transform(&WinogradMatrices::output, problem.is_int8());
  shape.plane_stride = planes.product_plane;
  if (problem.is_int8()) shape.arithmetic = Arithmetic::integers;
  Epilogue epilogue = output_.epilogue(kHeight);
  for (Epilogue::Access& tensor : epilogue.tensors) {
    if (outputs_[kDepth] == 1) tensor.sheet = outputs_[kWidth] * tensor.column;
  }
  Epilogue by_rows = epilogue;  // As the inverse transform sees the tile.
  for (Epilogue::Access& tensor : by_rows.tensors) {
    if (fold_ > 0) tensor.row = fold_ * tensor.column;
  }
  const Axis& width = axes_[kWidth];
  const auto by_columns = [&](int64_t channels) {
    const TileSteps steps{outputs_[kWidth], planes.product_row(panels.width_of(channels)),
                          sizeof(TileEnergies)};
    const auto generate = [&](int64_t columns) {
      return Kernels{
          generate_inverse_transform(cpu.target, shape, steps, int(channels),
                                     int(fold_ > 0 ? fold_ : columns), by_rows, problem.has_bias),
          generate_finish(cpu.target, {channels, columns, outputs_[kWidth], outputs_[kHeight]},
                          epilogue)};
    };
    // Interleaved tilings differ in length by one at most, and so do phases.
    BySize<Kernels> kernels(ceil_div(width.output, steps_[kWidth]), outputs_[kWidth], generate);
    kernels.cover(width.positions(width.phases - 1) / steps_[kWidth], outputs_[kWidth], generate);
    return kernels;
  };
  by_channels_and_columns_ = {panels.run, panels.size, by_columns};
}

void OutputTransform::operator()(const Word* products, TileNotes* notes, const TileRun& run,
                                 int64_t phase, int64_t panel_index, const Pointers& pointers,
                                 std::byte* scratch) const {
  const Point axis_phase = terms_.phase_index(phase);
  Sums sums{run.first,         {},   phase, panels_[panel_index], sums_.in(scratch),
            bias_.in(scratch), notes};
  ConvBlock block{{}, sums.panel.outputs, pointers, scratch};
  Point& counts = sums.counts;
  Point element;
  for (int i = 0; i < kAxes; ++i) {
    const int64_t left = axes_[i].positions(axis_phase[i]) - run.first[i];
    if (left <= 0) return;
    counts[i] =
        std::min(outputs_[i] * (i == kWidth ? run.tiles : 1), quotient(left - 1, steps_[i]) + 1);
    element[i] = run.first[i] * axes_[i].phases + axis_phase[i];
    block.box[i] = {element[i], element[i] + counts[i]};
  }
  const BySize<Kernels>& by_columns = by_channels_and_columns_[sums.panel.outputs.size()];
  std::span<const Word> direct_weights;  // Fetched when a tile first needs them.
  output_.open(block);
  for (int64_t left = counts[kWidth]; left > 0;) {
    counts[kWidth] = std::min(left, outputs_[kWidth]);
    const int64_t tiles = std::min(quotient(left, counts[kWidth]), tiles_at_once_);
    const Kernels& kernels = by_columns[counts[kWidth]];
    TensorPointers tensors;
    const auto locate = [&] {
      element[kWidth] = sums.first[kWidth] * axes_[kWidth].phases + axis_phase[kWidth];
      output_.locate(block, element, tensors);
    };
    locate();
    std::array<TileEnergies, kMostTilesAtOnce> energies;
    sums.values = sums_.in(scratch);
    kernels.inverse({products, sums.values, sums.bias, tensors.data(), tiles, counts[kDepth],
                     fold_ > 0 ? ceil_div(counts[kWidth], fold_) : counts[kHeight],
                     energies.data()});
    // The accurate tiles between two others are finished together.
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const float* const first = sums.values;
      int64_t accurate = 0;
      for (; tile < tiles && is_accurate(sums, energies[tile], pointers); ++tile, ++accurate) {
        advance(sums);
      }
      kernels.finish({first, tensors.data(), accurate * counts[kDepth], counts[kHeight]});
      if (tile == tiles) break;
      if (direct_weights.empty()) direct_weights = guard_->direct.weights_of(panel_index, block);
      guard_->direct.compute(sums.first, counts, axis_phase, sums.panel, direct_weights, block);
      advance(sums);
      if (tile + 1 < tiles) locate();
    }
    products += tiles * planes_.product_row(sums.panel.width);
    left -= tiles * counts[kWidth];
  }
  output_.close(block);
  if (pointers.tally == nullptr) return;
  Point pixels;
  Point every;
  for (int i = 0; i < kAxes; ++i) {
    pixels[i] = axes_[i].elements();
    every[i] = steps_[i] * axes_[i].phases;
  }
  pointers.tally->add(block, pixels, every);
}

// Calls visit(the place of the row's first pixel in the tile, the row's sums).
template <class Visit>
void OutputTransform::for_each_sum_row(const Sums& sums, const Visit& visit) const {
  const Box all{{{0, 1}, {0, sums.counts[kDepth]}, {0, sums.counts[kHeight]}}};
  for_each_row(all, kEveryRow, [&](const Point& place) {
    const int64_t row = place[kDepth] * outputs_[kHeight] + place[kHeight];
    visit(place, std::span(sums.values + row * outputs_[kWidth] * sums.panel.width,
                           sums.counts[kWidth] * sums.panel.width));
  });
}

float OutputTransform::energy_of_results(const Sums& sums) const {
  float energy = 0;
  for (int64_t column = 0; column < sums.counts[kWidth]; ++column) {
    const float* const pixel = sums.values + column * sums.panel.width;
    energy += energy_of(sums.panel.width,
                        [&](size_t i) { return pixel[i] + (has_bias_ ? sums.bias[i] : 0); });
  }
  return energy;
}

void OutputTransform::advance(Sums& sums) const {
  sums.first[kWidth] += outputs_[kWidth] * steps_[kWidth];
  sums.values += volume(outputs_) * sums.panel.width;
  ++sums.notes;
}

// It first sets the sums of blank windows to 0, if that is needed.
inline bool OutputTransform::is_accurate(const Sums& sums, TileEnergies& energies,
                                         const Pointers& pointers) const {
  if (!guard_) return true;
  // The last row of a folded tile may reach past the image, and what lies there must not count.
  if (fold_ > 0 && sums.counts[kWidth] < outputs_[kWidth])
    energies.results.all = energy_of_results(sums);
  const float least = guard_->bound.least_pixel(energies, *sums.notes, sums.panel.outputs.size());
  // With many channels, their least squares seldom come from one pixel, so they add up to much less
  // than any pixel has.
  const float screen = sums.panel.outputs.size() >= kLineFloats ? least / 4 : least;
  if (energies.sums.least >= screen && energies.results.least >= screen) {
    return ErrorBound::admits_whole(energies, least, volume(sums.counts));
  }
  return std::isfinite(least) && mend(sums, energies, least, screen, pointers.input_data());
}

// Gives the same verdict, from the energy of each pixel.
bool OutputTransform::mend(const Sums& sums, const TileEnergies& energies, float least,
                           float screen, const InputData& input) const {
  const bool may_be_small = !(energies.sums.least >= screen);
  const bool may_cancel = has_bias_ && !(energies.results.least >= screen);
  // A tile that is all blank is common, and its sums say so sooner than its inputs.
  if (energies.products == 0) {
    uint32_t bits = 0;
    for_each_sum_row(sums, [&](const Point& /*place*/, std::span<const float> row) {
      for (const float value : row) bits |= std::bit_cast<uint32_t>(value);
    });
    if (bits << 1 == 0) return true;
  }
  TileMask doubtful;
  int64_t pixels = volume(sums.counts);
  for_each_sum_row(sums, [&](Point place, std::span<float> row) {
    for (; !row.empty(); row = row.subspan(sums.panel.width), ++place[kWidth]) {
      const std::span pixel = row.first(sums.panel.width);
      const auto sum = [&](size_t i) { return pixel[i]; };
      const auto result = [&](size_t i) { return pixel[i] + sums.bias[i]; };
      if ((!may_be_small || energy_of(pixel.size(), sum) >= least) &&
          (!may_cancel || energy_of(pixel.size(), result) >= least)) {
        continue;
      }
      doubtful.set(place);
      std::ranges::fill(pixel, 0.F);
      --pixels;
    }
  });
  return ErrorBound::admits_whole(energies, least, pixels) &&
         guard_->windows.are_blank(doubtful, sums.notes->blanks, sums.first, sums.phase, input,
                                   sums.panel.inputs);
}

}  // namespace tilefold::impl::conv
