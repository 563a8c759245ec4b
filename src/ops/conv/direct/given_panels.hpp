// Packs weights that come with the call for the direct kernels, some panels at a time. Each worker
// packs them into its own scratch, which leaves them in its cache.
#pragma once

#include "kernels/common/finite.hpp"
#include "ops/conv/weights/pack.hpp"
#include "ops/core/scratch.hpp"

namespace tilefold::impl::conv {

class GivenPanels {
 public:
  // Kernels that leave zeros out, be they padding or data, count on finite weights.
  GivenPanels(const Problem& problem, const Panels& panels, int64_t most_at_once, bool skips_zeros,
              const Target& target, ScratchLayout& layout);

  // It spoils the call if a weight is not finite, and the kernels count on finite ones.
  std::span<const Word> pack(Range panels, const Pointers& pointers, std::byte* scratch) const;

 private:
  Panels panels_;
  int64_t depth_;  // The words in one output's sum.
  Packer pack_;
  std::optional<WordPacker> pack_words_;
  std::optional<FiniteCheck> is_finite_;
  Slot<Word> packed_;
  Slot<Word> piece_;  // It holds a piece that is still to be joined into words.
};

}  // namespace tilefold::impl::conv
