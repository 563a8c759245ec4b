#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {
namespace {

int64_t words_before(const Panels& panels, const Terms& terms, int64_t column, int64_t index) {
  const int64_t depth = capped_product(terms.count(), panels.for_winograd().group_words);
  return capped_product(terms.tile().positions(),
                        capped_product(depth, column) + index * kLineFloats);
}

}  // namespace

int64_t transformed_offset(const Panels& panels, const Terms& terms, int64_t phase, int64_t index) {
  return words_before(panels, terms, phase * panels.total_width() + panels[index].column,
                      phase * panels.count() + index);
}

int64_t transformed_weight_bytes(const Panels& panels, const Terms& terms) {
  return capped_product(terms.phases(),
                        words_before(panels, terms, panels.total_width(), panels.count())) *
         kFloatBytes;
}

WeightTransform::WeightTransform(const Panels& panels, const Terms& terms, int64_t piece_depth,
                                 int64_t stored_depth, int64_t plane_depth, const Target& target)
    : terms_(terms), stored_depth_(stored_depth), plane_depth_(plane_depth) {
  // A whole piece that is this small was packed a moment ago.
  constexpr int64_t kWarmDepth = 128;
  const bool whole = is_integer(panels.product);
  const auto generate = [&](int64_t width, int64_t inputs, const Point& taps) {
    TransformShape shape = terms.weight_transform(taps, whole);
    shape.read_ahead = stored_depth > std::min(piece_depth, kWarmDepth) ? 8 * kLineFloats : 0;
    shape.type = whole ? Type::s16 : Type::f32;
    return generate_plane_transform(target, shape, terms.strides(stored_depth * width),
                                    terms.tile().strides(weight_plane(terms, plane_depth, width)),
                                    inputs * width);
  };
  const auto by_inputs = [&](int64_t outputs) {
    return BySize<std::map<Point, PlaneTransform>>(
        panels.for_winograd().group_words, piece_depth, [&](int64_t inputs) {
          return terms.by_taps(
              [&](const Point& taps) { return generate(panels.width_of(outputs), inputs, taps); });
        });
  };
  by_outputs_inputs_and_taps_ = {panels.run, panels.size, by_inputs};
}

void WeightTransform::operator()(const Word* piece, int64_t phase, const Panel& panel,
                                 int64_t inputs, Word* planes) const {
  const auto& by_taps = by_outputs_inputs_and_taps_[panel.outputs.size()][inputs];
  for (int64_t index = 0; index < terms_.count(); ++index) {
    const Term term = terms_(phase, index);
    by_taps.at(term.taps)({piece + terms_.offset(term, stored_depth_ * panel.width),
                           planes + index * plane_depth_ * panel.width});
  }
}

PieceTransform::PieceTransform(const Problem& problem, const Panels& panels, const Terms& terms,
                               int64_t piece_depth, int64_t plane_depth, const Target& target,
                               ScratchLayout& layout)
    : depth_(problem.depth()),
      transform_(panels, terms, piece_depth,
                 problem.given_weights ? piece_depth : problem.group_inputs, plane_depth, target) {
  if (!problem.given_weights) return;
  pack_.emplace(*problem.given_weights, panels, piece_depth, Packer::Way::pack, target);
  piece_ = layout.add<Word>(pack_->piece_words(panels.widest()));
}

const Word* PieceTransform::fetch(const Pointers& pointers, const Panel& panel, Range inputs,
                                  std::byte* scratch) const {
  if (!pack_) return pointers.float_weights + panel.column * depth_ + inputs.begin * panel.width;
  (*pack_)(pointers.given_weights, panel, inputs, piece_.in(scratch));
  return piece_.in(scratch);
}

}  // namespace tilefold::impl::conv
