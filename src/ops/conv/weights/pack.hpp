// Packs weights into pieces, and unpacks their gradients. Kernels read weights, and write their
// gradients, in pieces: one panel and a run of its inputs, stored [tap][input][width], or
// [tap][output][input] for the dot kernel. A layer's own copy is a piece for each panel, with all
// its inputs. Pieces hold f32, or s32 for integer weights, until a WordPacker turns them into the
// words of a narrow product.
#pragma once

#include <optional>

#include "kernels/common/copy.hpp"
#include "kernels/common/interleave.hpp"
#include "ops/conv/weights/panels.hpp"
#include "ops/core/by_size.hpp"

namespace tilefold::impl::conv {

// Moves pieces from or to the caller's weights.
class Packer {
 public:
  enum class Way { pack, unpack };

  // A piece has room for `depth` inputs. Without a target, no code is generated, and it is slow.
  Packer(const WeightLayout& weights, const Panels& panels, int64_t depth, Way way,
         const std::optional<Target>& target);

  int64_t piece_words(int64_t width) const { return volume(weights_.taps) * depth_ * width; }

  // `inputs` count from the start of the group.
  void operator()(void* weights, const Panel& panel, Range inputs, Word* piece) const;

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
  static void copy_slowly(const Block& block, const void* from, void* to);

  WeightLayout weights_;
  Panels panels_;
  int64_t depth_;
  Way way_;
  // So many neighbouring taps, or outputs, are evenly spaced in the caller's memory, by these
  // steps.
  int64_t even_taps_ = 1;
  int64_t tap_step_ = 0;
  int64_t even_outputs_ = kHuge;
  int64_t output_step_;
  std::optional<BySize<Copier>> copiers_;
};

class WordPacker {
 public:
  WordPacker(const Panels& panels, int64_t taps, const Target& target);

  // Joins the values of a piece, which has all the panel's inputs, into words.
  void operator()(const Word* piece, const Panel& panel, Word* words) const {
    by_outputs_[panel.outputs.size()]({piece, words});
  }

 private:
  BySize<Interleave> by_outputs_;
};

}  // namespace tilefold::impl::conv
