#include "ops/conv/winograd_input.hpp"

#include "base/float_mode.hpp"
#include "base/knob.hpp"

namespace tilefold::impl::conv {
namespace {

constexpr int kTaps = 3;

}  // namespace

InputTransform::InputTransform(const Problem& problem, Tile tile, const PlaneLayout& planes,
                               int64_t longest_run, const Target& target, ScratchLayout& layout)
    : height_(problem.axes[kHeight]),
      width_(problem.axes[kWidth]),
      tile_(tile),
      caller_(problem.input),
      channels_(problem.group_inputs),
      plane_row_(planes.input_row),
      chunk_(caller_.channel == 1 ? channels_ : knob("WCH", 32)),
      zeros_(chunk_) {
  transform_ = {channels_, chunk_, [&](int64_t channels) {
                  return generate_forward_transform(
                      target, winograd_matrices(tile.height, kTaps).input,
                      winograd_matrices(tile.width, kTaps).input, channels, planes.input_plane);
                }};
  if (caller_.channel == 1) return;
  const int64_t columns = width_.span(longest_run * tile.width);
  staged_row_ = spread_stride(columns * chunk_);
  staged_ = layout.add<float>(height_.span(tile.height) * staged_row_);
  copy_.emplace(channels_, chunk_, [&](int64_t channels) {
    return Copier(target, channels, {caller_.pixel[kWidth], caller_.channel}, {chunk_},
                  std::min(columns, width_.input));
  });
}

void InputTransform::operator()(const float* input, const TileRun& run, float* planes,
                                std::byte* scratch) const {
  const int64_t tile_rows = height_.span(tile_.height);
  const int64_t tile_columns = width_.span(tile_.width);
  const Point corner{run.box[kBatch].begin, 0, height_.source(run.box[kHeight].begin, 0),
                     width_.source(run.box[kWidth].begin, 0)};
  // Counted from the corner.
  const Range rows = steps_inside(corner[kHeight], 1, tile_rows, height_.input);
  const Range columns =
      steps_inside(corner[kWidth], 1, width_.span(run.tiles.size() * tile_.width), width_.input);

  for (int64_t first = 0; first < channels_; first += chunk_) {
    const int64_t channels = std::min(chunk_, channels_ - first);
    const float* origin = input + caller_.offset(corner, first);
    int64_t row_stride = caller_.pixel[kHeight];
    int64_t column_stride = caller_.pixel[kWidth];
    if (copy_) {
      float* staged = staged_.in(scratch);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        (*copy_)[channels](origin + row * row_stride + columns.begin * column_stride,
                           staged + row * staged_row_ + columns.begin * chunk_, columns.size());
      }
      origin = staged;
      row_stride = staged_row_;
      column_stride = chunk_;
    }
    for (int64_t tile = 0; tile < run.tiles.size(); ++tile) {
      std::array<const float*, kMaxTilePositions> pixels;
      const float** pixel = pixels.data();
      for (int64_t j = tile * tile_.width; j < tile * tile_.width + tile_columns; ++j) {
        const Range inside = columns.contains(j) ? rows : Range{};
        for (int64_t i = 0; i < tile_rows; ++i) {
          *pixel++ =
              inside.contains(i) ? origin + i * row_stride + j * column_stride : zeros_.data();
        }
      }
      transform_[channels]({pixels.data(), planes + tile * plane_row_ + first});
    }
  }
}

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
    return generate_forward_transform(target, winograd_matrices(tile.height, kTaps).weights,
                                      winograd_matrices(tile.width, kTaps).weights, floats, floats);
  });
  for (int64_t index = 0; index < panels.count(); ++index) {
    const Panel panel = panels[index];
    const int64_t floats_before = panel.column * panels.group_inputs;
    std::array<const float*, size_t{kTaps} * kTaps> taps{};
    for (int tap = 0; tap < std::ssize(taps); ++tap) {
      taps[tap % kTaps * kTaps + tap / kTaps] =
          weights + floats_before * std::ssize(taps) + tap * panels.group_inputs * panel.width;
    }
    transform[panel.outputs.size()](
        {taps.data(), transformed.floats() + floats_before * tile.positions()});
  }
  return transformed;
}

}  // namespace tilefold::impl::conv
