#include "ops/conv/winograd/weights.hpp"

namespace tilefold::impl::conv {

int64_t transformed_offset(const Panels& panels, Tile tile, int64_t index) {
  return tile.positions() *
         (panels[index].column * panels.for_winograd().group_words + index * kLineFloats);
}

int64_t transformed_weight_bytes(const Panels& panels, Tile tile) {
  const int64_t floats = capped_product(panels.for_winograd().group_words, panels.total_width());
  return capped_product(tile.positions(), floats + panels.count() * kLineFloats) * kFloatBytes;
}

WeightTransform::WeightTransform(const Panels& panels, Tile tile, int64_t piece_depth,
                                 int64_t plane_depth, const Target& target) {
  // A piece that is this small was packed a moment ago.
  constexpr int64_t kWarmDepth = 128;
  const bool whole = is_integer(panels.product);
  TransformShape shape{.vertical = winograd_matrices(tile.height, kWinogradTaps, whole).weights,
                       .horizontal = winograd_matrices(tile.width, kWinogradTaps, whole).weights,
                       .next_tile = piece_depth > kWarmDepth ? 8 * kLineFloats : 0,
                       .type = whole ? Type::s16 : Type::f32};
  const auto by_inputs = [&](int64_t outputs) {
    const int64_t width = panels.width_of(outputs);
    shape.plane_stride = weight_plane(plane_depth, width);
    return BySize<PlaneTransform>(
        panels.for_winograd().group_words, piece_depth, [&](int64_t inputs) {
          return generate_plane_transform(target, shape, piece_depth * width, inputs * width);
        });
  };
  by_outputs_and_inputs_ = {panels.run, panels.size, by_inputs};
}

void WeightTransform::operator()(const float* piece, const Panel& panel, int64_t inputs,
                                 float* planes) const {
  by_outputs_and_inputs_[panel.outputs.size()][inputs]({piece, planes});
}

GivenWeightTransform::GivenWeightTransform(const WeightLayout& weights, const Panels& panels,
                                           Tile tile, int64_t piece_depth, int64_t plane_depth,
                                           const Target& target, ScratchLayout& layout)
    : pack_(weights, panels, piece_depth, Packer::Way::pack, target),
      transform_(panels, tile, piece_depth, plane_depth, target),
      piece_(layout.add<float>(pack_.piece_floats(panels.widest()))) {}

void GivenWeightTransform::operator()(void* weights, const Panel& panel, Range inputs,
                                      float* planes, std::byte* scratch) const {
  pack_(weights, panel, inputs, piece_.in(scratch));
  transform_(piece_.in(scratch), panel, inputs.size(), planes);
}

}  // namespace tilefold::impl::conv
