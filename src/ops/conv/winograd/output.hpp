// Winograd's third stage: A^T M A, a test of its accuracy, and the epilogue.
//
// The test comes before the epilogue, which may hide an infinity or overwrite what it reads. A tile
// that fails it is computed again directly, unless its doubtful pixels are blank and so simply 0.
#pragma once

#include "kernels/common/finish.hpp"
#include "ops/conv/winograd/direct_tiles.hpp"
#include "ops/conv/winograd/error_bound.hpp"
#include "ops/conv/winograd/planes.hpp"
#include "ops/conv/winograd/tile_notes.hpp"

namespace tilefold::impl::conv {

class OutputTransform {
 public:
  // No run will have more tiles than `longest_run`.
  OutputTransform(const Problem& problem, const Panels& panels, const Terms& terms,
                  const PlaneLayout& planes, int64_t longest_run, const Cpu& cpu,
                  ScratchLayout& layout);

  // `products` points to the panel's channels in the row of the run's first tile. The phase is as
  // Terms numbers them. `notes` are those of the run's tiles, and serve all panels.
  void operator()(const Word* products, TileNotes* notes, const TileRun& run, int64_t phase,
                  int64_t panel_index, const Pointers& pointers, std::byte* scratch) const;

 private:
  struct Kernels {
    InverseTransform inverse;
    Finish finish;
  };

  // One tile and one panel, between the inverse transform and the epilogue.
  struct Sums {
    Point first;   // The position of its first output.
    Point counts;  // Its outputs within the image.
    int64_t phase;
    Panel panel;
    float* values;
    float* bias;
    TileNotes* notes;
  };

  // For integers there is none of this, since their sums are exact.
  struct Guard {
    ErrorBound bound;
    BlankWindows windows;
    DirectTiles direct;
  };

  float energy_of_results(const Sums& sums) const;
  void advance(Sums& sums) const;  // To the next tile.
  bool is_accurate(const Sums& sums, TileEnergies& energies, const Pointers& pointers) const;
  bool mend(const Sums& sums, const TileEnergies& energies, float least, float screen,
            const InputData& input) const;

  template <class Visit>
  void for_each_sum_row(const Sums& sums, const Visit& visit) const;

  std::array<Axis, kAxes> axes_;
  Panels panels_;
  Terms terms_;
  bool has_bias_;
  Point outputs_;
  int64_t fold_;
  Point steps_;  // The distance between a tile's positions.
  PlaneLayout planes_;
  OutputStage output_;
  int64_t tiles_at_once_;
  Slot<float> sums_;
  Slot<float> bias_;
  std::optional<Guard> guard_;
  BySize<BySize<Kernels>> by_channels_and_columns_;
};

}  // namespace tilefold::impl::conv
