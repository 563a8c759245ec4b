// Winograd's second stage: for each position, a GEMM of a block's tiles with the weights.
#pragma once

#include <vector>

#include "kernels/reduce/gemm.hpp"
#include "ops/conv/winograd/lookahead.hpp"
#include "ops/conv/winograd/planes.hpp"
#include "ops/core/by_size.hpp"

namespace tilefold::impl::conv {

class Multiplication {
 public:
  // The GEMMs of a block prefetch up to `ahead_bytes` for the transforms.
  Multiplication(const Panels& panels, const Terms& terms, const WinogradScheme& scheme,
                 const PlaneLayout& planes, int64_t all_tiles, int64_t ahead_bytes, const Cpu& cpu);

  // Multiplies with all the transformed weights. The products' channels start with the first of
  // `panels`.
  void operator()(const Word* inputs, const Word* weights, int64_t tiles, int64_t phase,
                  Range positions, Range panels, Word* products, Lookahead::Walk ahead = {}) const;

  // Multiplies with the planes of only these `channels` of one panel. The sums go on from those
  // before them.
  void add_channels(const Word* inputs, const Word* weights, int64_t tiles, int64_t phase,
                    int64_t panel, Range channels, Word* products, Lookahead::Walk& ahead) const;

 private:
  struct PacedGemm {
    ReduceKernel kernel;
    int64_t steps;  // The steps of prefetching in a call with all terms.
    // The first is for the weights or the sums, the second for the inputs, and the third for
    // what the transforms will need.
    PrefetchPaces paces;
  };

  struct Place {
    int64_t width;
    int64_t offset;  // Where the panel's transformed weights start.
    int64_t plane;
  };

  // The terms that have weights at one position.
  using TermTable = std::vector<Tap>;

  const Word* weights_at(const Word* weights, int64_t phase, int64_t panel, int64_t position) const;
  void select_terms(int64_t phase, int64_t position, int64_t width, ReduceArguments& call) const;

  PlaneLayout planes_;
  int64_t positions_;
  int64_t per_group_;  // The panels in a group.
  int64_t all_words_;
  int64_t depth_;  // The words that one GEMM takes.
  int64_t phase_words_;
  std::vector<Place> panels_;
  std::vector<int64_t> table_of_;  // The index of the table for each phase and position.
  BySize<std::vector<TermTable>> tables_by_width_;
  BySize<BySize<BySize<PacedGemm>>> by_tiles_depth_and_width_;
};

}  // namespace tilefold::impl::conv
