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
  // It transforms pieces of `piece_depth` inputs, or what is left of them, to planes of
  // `plane_depth`.
  WeightTransform(const Panels& panels, const Terms& terms, int64_t piece_depth,
                  int64_t plane_depth, const Target& target);

  void operator()(const Word* piece, int64_t phase, const Panel& panel, int64_t inputs,
                  Word* planes) const;

 private:
  Terms terms_;
  int64_t piece_depth_;
  int64_t plane_depth_;
  BySize<BySize<std::map<Point, PlaneTransform>>> by_outputs_inputs_and_taps_;
};

// It packs a piece of the weights that come with the call in the worker's scratch, and transforms
// it.
class GivenWeightTransform {
 public:
  GivenWeightTransform(const WeightLayout& weights, const Panels& panels, const Terms& terms,
                       int64_t piece_depth, int64_t plane_depth, const Target& target,
                       ScratchLayout& layout);

  void pack(void* weights, const Panel& panel, Range inputs, std::byte* scratch) const {
    pack_(weights, panel, inputs, piece_.in(scratch));
  }
  void transform(int64_t phase, const Panel& panel, Range inputs, Word* planes,
                 std::byte* scratch) const {
    transform_(piece_.in(scratch), phase, panel, inputs.size(), planes);
  }

 private:
  Packer pack_;
  WeightTransform transform_;
  Slot<Word> piece_;
};

}  // namespace tilefold::impl::conv
