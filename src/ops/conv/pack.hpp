// Kernels read weights, and write their gradients, in pieces: one panel and a run of its inputs,
// stored [tap][input][width], or [tap][output][input] for the dot kernel. A layer's own copy is a
// piece for each panel, with all its inputs.
#pragma once

#include <optional>

#include "kernels/copy.hpp"
#include "ops/conv/by_size.hpp"
#include "ops/conv/panels.hpp"

namespace tilefold::impl::conv {

// Moves pieces from or to the caller's weights.
class Packer {
 public:
  enum class Way { pack, unpack };

  // A piece has room for `depth` inputs. Without a target, no code is generated, and it is slow.
  Packer(const WeightLayout& weights, const Panels& panels, int64_t depth, Way way,
         const std::optional<Target>& target);

  int64_t piece_floats(int64_t width) const { return volume(weights_.taps) * depth_ * width; }

  // `inputs` count from the start of the group.
  void operator()(float* weights, const Panel& panel, Range inputs, float* piece) const;

 private:
  // A block that the copier moves at once. Its channels are contiguous in the piece.
  struct Block {
    int64_t channels = 0;
    int64_t pixels = 0;
    int64_t rows = 0;
    RunStrides from{};
    RunStrides to{};
  };

  Block block_of(int64_t outputs, int64_t inputs) const;
  static void copy_slowly(const Block& block, const float* from, float* to);

  WeightLayout weights_;
  Panels panels_;
  int64_t depth_;
  Way way_;
  int64_t even_taps_ =
      1;                  // This many neighbouring taps are evenly spaced in the caller's memory...
  int64_t tap_step_ = 0;  // ...by this.
  int64_t even_outputs_ = kHuge;  // Likewise.
  int64_t output_step_;
  std::optional<BySize<Copier>> copiers_;
};

}  // namespace tilefold::impl::conv
