// Transforms weights for Winograd into G g G^T, which is stored
// [phase][panel][position][term][input][width]. For int8, each "input" is a word of two.
#pragma once

#include "ops/conv/weights/pack.hpp"
#include "ops/conv/winograd/terms.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl::conv {

// Gives the words in one plane. The extra line keeps the planes in different cache sets.
inline int64_t weight_plane(const Terms& terms, int64_t inputs, int64_t width) {
  return terms.count() * inputs * width + kLineFloats;
}

// Gives the word at which a panel's planes start.
int64_t transformed_offset(const Panels& panels, const Terms& terms, int64_t phase, int64_t index);
int64_t transformed_weight_bytes(const Panels& panels, const Terms& terms);

class WeightTransform {
 public:
  // It transforms `piece_depth` inputs at a time, or what is left of them, from a piece with room
  // for `stored_depth` to planes with room for `plane_depth`.
  WeightTransform(const Panels& panels, const Terms& terms, int64_t piece_depth,
                  int64_t stored_depth, int64_t plane_depth, const Target& target);

  void operator()(const Word* piece, int64_t phase, const Panel& panel, int64_t inputs,
                  Word* planes) const;

 private:
  Terms terms_;
  int64_t stored_depth_;
  int64_t plane_depth_;
  BySize<BySize<std::map<Point, PlaneTransform>>> by_outputs_inputs_and_taps_;
};

// Transforms weights in each call, a piece at a time. It reads a layer's own in place, and packs
// those that come with the call in the worker's scratch.
class PieceTransform {
 public:
  PieceTransform(const Problem& problem, const Panels& panels, const Terms& terms,
                 int64_t piece_depth, int64_t plane_depth, const Target& target,
                 ScratchLayout& layout);

  const Word* fetch(const Pointers& pointers, const Panel& panel, Range inputs,
                    std::byte* scratch) const;
  void transform(const Word* piece, int64_t phase, const Panel& panel, Range inputs,
                 Word* planes) const {
    transform_(piece, phase, panel, inputs.size(), planes);
  }

 private:
  int64_t depth_;  // The weights in one filter.
  WeightTransform transform_;
  std::optional<Packer> pack_;
  Slot<Word> piece_;
};

}  // namespace tilefold::impl::conv
