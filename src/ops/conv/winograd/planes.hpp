// Lays out a block's transformed inputs and products, in words. They are stored
// [position][tile][term][channel] and [position][tile][channel].
//
// The fused schedule keeps both in one array, the inputs one plane further on: the products of a
// position overwrite the inputs of the position before, which are spent and still in the cache.
// Where weights are streamed, the inputs have planes of their own for each `depth` channels.
#pragma once

#include "ops/conv/planning/scheme.hpp"
#include "ops/conv/weights/panels.hpp"
#include "ops/conv/winograd/terms.hpp"

namespace tilefold::impl::conv {

// Terms this narrow are multiplied as one, even where some have no weights.
inline bool has_narrow_terms(const Panels& panels) { return panels.group_inputs < kLineFloats; }

struct PlaneLayout {
  PlaneLayout(const Panels& panels, const Terms& terms, const WinogradScheme& scheme)
      : depth(std::min(scheme.depth, panels.group_inputs)), positions(scheme.tile.positions()) {
    const bool fused = scheme.schedule == Schedule::fused;
    const int64_t in_word = panels.for_winograd().in_word;
    const int64_t whole_vectors = round_up(depth, panels.lanes) / in_word;
    term_words = has_narrow_terms(panels) ? ceil_div(depth, in_word) : whole_vectors;
    input_row = unaliased_stride(
        round_up(capped_product(terms.count() - 1, term_words), panels.lanes) + whole_vectors);
    if (scheme.schedule != Schedule::staged) all_products = unaliased_stride(panels.run_width());
    input_plane = spread_stride(capped_product(scheme.block, input_row));
    product_plane = spread_stride(scheme.block * product_row(panels.widest()));
    if (fused) input_plane = product_plane = std::max(input_plane, product_plane);
    shared_words = fused ? 0 : input_offset(round_up(panels.group_inputs, depth));
    product_words = (positions + (fused ? 1 : 0)) * product_plane;
  }

  int64_t input_offset(int64_t channel) const { return channel / depth * positions * input_plane; }
  int64_t product_row(int64_t panel_width = 0) const { return all_products.value_or(panel_width); }

  int64_t depth;
  int64_t positions;
  int64_t term_words;
  int64_t input_row;
  // The words in a tile's row of products, if that has all of a group's panels.
  std::optional<int64_t> all_products;
  int64_t input_plane;
  int64_t product_plane;
  int64_t shared_words;
  int64_t product_words;  // Each worker has so many, unless the schedule is spread.
};

}  // namespace tilefold::impl::conv
