#include "ops/conv/winograd/weights.hpp"

#include "base/float_mode.hpp"
#include "kernels/winograd_transforms.hpp"
#include "ops/conv/by_size.hpp"

namespace tilefold::impl::conv {

int64_t transformed_weight_bytes(const Panels& panels, Tile tile) {
  return capped_product(tile.positions() * panels.group_inputs, panels.total_width()) * kFloatBytes;
}

Buffer transform_weights(const float* weights, const Panels& panels, Tile tile,
                         const Target& target) {
  const KernelFloatMode mode;
  Buffer transformed(transformed_weight_bytes(panels, tile));
  // The weights of one tap and panel are transformed as the channels of one pixel.
  const BySize<ForwardTransform> transform(panels.run, panels.size, [&](int64_t channels) {
    const int64_t floats = panels.group_inputs * round_up(channels, panels.lanes);
    return generate_forward_transform(target, winograd_matrices(tile.height, kWinogradTaps).weights,
                                      winograd_matrices(tile.width, kWinogradTaps).weights, floats,
                                      floats, 8 * kLineFloats);
  });
  for (int64_t index = 0; index < panels.count(); ++index) {
    const Panel panel = panels[index];
    const int64_t floats_before = panel.column * panels.group_inputs;
    std::array<const float*, size_t{kWinogradTaps} * kWinogradTaps> taps{};
    for (int tap = 0; tap < std::ssize(taps); ++tap) {
      taps[tap % kWinogradTaps * kWinogradTaps + tap / kWinogradTaps] =
          weights + floats_before * std::ssize(taps) + tap * panels.group_inputs * panel.width;
    }
    transform[panel.outputs.size()](
        {taps.data(), transformed.floats() + floats_before * tile.positions()});
  }
  return transformed;
}

}  // namespace tilefold::impl::conv
