#include "ops/conv/winograd/input.hpp"

namespace tilefold::impl::conv {

namespace {

// Blocks are read one at a time, if each is whole vectors and no chunk starts within one.
bool has_usable_blocks(const TiledTensor& tensor, const Target& target) {
  const int64_t block = tensor.strides.block;
  return block % target.lanes == 0 &&
         (tensor.chunk % block == 0 || tensor.chunk >= tensor.channels);
}

int64_t channels_at_a_time(const TiledTensor& tensor, bool in_place) {
  if (!in_place) return kLineFloats;
  return tensor.strides.block > 1 ? tensor.strides.block : tensor.chunk;
}

}  // namespace

TransformShape input_transform_shape(const Problem& problem, Tile tile, int64_t plane_stride) {
  return {.vertical = winograd_matrices(tile.height, kWinogradTaps, problem.is_int8()).input,
          .horizontal = winograd_matrices(tile.width, kWinogradTaps, problem.is_int8()).input,
          .plane_stride = plane_stride,
          .has_zero_points = problem.has_input_zero_points};
}

InputTransform::InputTransform(const TiledTensor& tensor, Tile tile, TransformShape shape,
                               int64_t plane_row, int64_t longest_run, const Target& target,
                               ScratchLayout& layout)
    : height_(tensor.height),
      width_(tensor.width),
      tile_(tile),
      caller_(tensor.strides),
      plane_row_(plane_row),
      in_place_(caller_.has_contiguous_channels() || has_usable_blocks(tensor, target)),
      chunk_(channels_at_a_time(tensor, in_place_)),
      read_type_(in_place_ || is_integer(caller_.type) ? caller_.type : Type::f32),
      zeros_(chunk_) {
  const auto cover = [&](auto& by_size, const auto& make) {
    by_size.cover(tensor.chunk, chunk_, make);
    by_size.cover(tensor.channels % tensor.chunk, chunk_, make);
  };
  shape.next_tile = tile.width * (in_place_ ? caller_.pixel[kWidth] : chunk_);
  shape.type = read_type_;
  plane_type_ = shape.plane_type();
  cover(transform_,
        [&](int64_t channels) { return generate_forward_transform(target, shape, channels); });
  if (in_place_) return;
  const int64_t columns = width_.span(longest_run * tile.width);
  staged_row_ = spread_stride(columns * chunk_);
  staged_ = layout.add<std::byte>(height_.span(tile.height) * staged_row_ * size_of(read_type_));
  cover(copy_, [&](int64_t channels) {
    return Copier(target, channels, caller_.runs(), {chunk_, 1, staged_row_, read_type_},
                  std::min(columns, width_.input));
  });
}

void InputTransform::operator()(const void* input, const TileRun& run, Range channels,
                                float* planes, std::byte* scratch,
                                const uint8_t* zero_points) const {
  const int64_t tile_rows = height_.span(tile_.height);
  const int64_t tile_columns = width_.span(tile_.width);
  const Point corner{run.box[kBatch].begin, 0, height_.source(run.box[kHeight].begin, 0),
                     width_.source(run.box[kWidth].begin, 0)};
  // Counted from the corner.
  const Range rows = steps_inside(corner[kHeight], 1, tile_rows, height_.input);
  const Range columns =
      steps_inside(corner[kWidth], 1, width_.span(run.tiles * tile_.width), width_.input);

  for (int64_t first = 0; first < channels.size(); first += chunk_) {
    const int64_t count = std::min(chunk_, channels.size() - first);
    const void* origin = caller_.at(input, corner, channels.begin + first);
    int64_t row_bytes = caller_.pixel[kHeight] * size_of(caller_.type);
    int64_t column_bytes = caller_.pixel[kWidth] * size_of(caller_.type);
    if (!in_place_) {
      const void* const inside =
          moved(origin, rows.begin * row_bytes + columns.begin * column_bytes);
      origin = staged_.in(scratch);
      row_bytes = staged_row_ * size_of(read_type_);
      column_bytes = chunk_ * size_of(read_type_);
      copy_[count](inside,
                   staged_.in(scratch) + rows.begin * row_bytes + columns.begin * column_bytes,
                   columns.size(), rows.size(), channels.begin + first);
    }
    const void* padding = zeros_.data();
    if (zero_points != nullptr) padding = zero_points + channels.begin + first;
    for (int64_t tile = 0; tile < run.tiles; ++tile) {
      std::array<const void*, kMaxTilePositions> pixels;
      const void** pixel = pixels.data();
      for (int64_t j = tile * tile_.width; j < tile * tile_.width + tile_columns; ++j) {
        const Range inside = columns.contains(j) ? rows : Range{};
        if (inside.size() < tile_rows) std::fill_n(pixel, tile_rows, padding);
        for (int64_t i = inside.begin; i < inside.end; ++i) {
          pixel[i] = moved(origin, i * row_bytes + j * column_bytes);
        }
        pixel += tile_rows;
      }
      transform_[count]({pixels.data(),
                         moved(planes + tile * plane_row_, first * size_of(plane_type_)), padding});
    }
  }
}

}  // namespace tilefold::impl::conv
