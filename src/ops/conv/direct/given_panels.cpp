#include "ops/conv/direct/given_panels.hpp"

namespace tilefold::impl::conv {

GivenPanels::GivenPanels(const Problem& problem, const Panels& panels, int64_t most_at_once,
                         bool skips_zeros, const Target& target, ScratchLayout& layout)
    : panels_(panels),
      depth_(panels.depth(problem)),
      pack_(problem.given_weights.value(), panels, problem.group_inputs, Packer::Way::pack, target),
      packed_(layout.add<Word>(capped_product(most_at_once * panels.widest(), depth_))) {
  if (problem.finite_weights && skips_zeros) is_finite_.emplace(target);
  if (panels.product == Product::f32) return;
  pack_words_.emplace(panels, volume(problem.along_axes(&Axis::taps)), target);
  piece_ = layout.add<Word>(pack_.piece_words(panels.widest()));
}

std::span<const Word> GivenPanels::pack(Range panels, const Pointers& pointers,
                                        std::byte* scratch) const {
  Word* const start = packed_.in(scratch);
  Word* end = start;
  for (int64_t index = panels.begin; index < panels.end; ++index) {
    const Panel panel = panels_[index];
    Word* const piece = pack_words_ ? piece_.in(scratch) : end;
    pack_(pointers.given_weights, panel, {0, panels_.group_inputs}, piece);
    if (is_finite_ && !(*is_finite_)({as_floats(piece), size_t(pack_.piece_words(panel.width))})) {
      *pointers.spoiled = true;
    }
    if (pack_words_) (*pack_words_)(piece, panel, end);
    end += depth_ * panel.width;
  }
  return {start, end};
}

}  // namespace tilefold::impl::conv
