#include "ops/conv/winograd/input.hpp"

#include <cstring>

#include "base/memory.hpp"

namespace tilefold::impl::conv {

namespace {

// Blocks are read one at a time, if each is whole vectors and no chunk starts within one.
bool has_usable_blocks(const TiledTensor& tensor, const Target& target) {
  const int64_t block = tensor.strides.block;
  return block % target.lanes == 0 && (tensor.groups == 1 || tensor.channels % block == 0) &&
         (tensor.chunk % block == 0 || tensor.chunk >= tensor.channels);
}

int64_t channels_at_a_time(const TiledTensor& tensor, bool in_place) {
  if (!in_place) return kLineFloats;
  return tensor.strides.block > 1 ? tensor.strides.block : tensor.chunk;
}

}  // namespace

TransformShape input_transform_shape(const Problem& problem, const Tile& tile,
                                     int64_t plane_stride) {
  TransformShape shape = tile.transform(&WinogradMatrices::input, problem.is_int8());
  shape.plane_stride = plane_stride;
  shape.has_zero_points = problem.has_input_zero_points;
  return shape;
}

InputTransform::InputTransform(const TiledTensor& tensor, const Tile& tile, TransformShape shape,
                               int64_t plane_row, int64_t longest_run, const Target& target,
                               ScratchLayout& layout)
    : axes_(tensor.axes),
      tile_width_(tile.outputs[kWidth]),
      caller_(tensor.strides),
      plane_row_(plane_row),
      term_words_(tensor.term_words),
      gathers_(gathers_terms(tensor.channels, tensor.terms, caller_.type)),
      in_place_(!gathers_ &&
                (caller_.has_contiguous_channels() || has_usable_blocks(tensor, target))),
      chunk_(gathers_ ? tensor.terms * tensor.channels : channels_at_a_time(tensor, in_place_)),
      read_type_(in_place_ || is_integer(caller_.type) ? caller_.type : Type::f32),
      zeros_(chunk_) {
  for (int i = 0; i < kAxes; ++i) {
    steps_[i] = tile.input_step(axes_[i], i);
    if (i > kBatch) spans_[i] = std::ssize(shape.matrices[i - kDepth][0]);
    read_bytes_[i] = steps_[i] * caller_.pixel[i] * size_of(caller_.type);
  }
  const int64_t columns = columns_of(longest_run);
  pixels_ = layout.add<const void*>(columns * spans_[kDepth] * spans_[kHeight]);
  if (gathers_ && shape.measures) gathered_weights_ = layout.add<float>(chunk_);
  plan_bytes_made() += bytes_of(zeros_);
  const ChannelCut whole{tensor.chunk, chunk_};
  const ChannelCut last{tensor.channels % tensor.chunk, chunk_};
  if (!in_place_) {
    // A span of the width is copied faster than it could be picked from.
    if (steps_[kWidth] <= 4 && !gathers_) copied_columns_ = steps_[kWidth];
    const int64_t pixel = round_up(chunk_, target.lanes);
    const int64_t row = spread_stride(columns * copied_columns_ * pixel);
    read_bytes_ = {0, spans_[kHeight] * row, row, copied_columns_ * pixel};
    for (int64_t& stride : read_bytes_) stride *= size_of(read_type_);
    staged_ = layout.add<std::byte>(spans_[kDepth] * read_bytes_[kDepth]);
    Point steps = steps_;
    steps[kWidth] /= copied_columns_;
    const Strides staged{{0, spans_[kHeight] * row, row, pixel}, 1, read_type_};
    staging_ = Staging(caller_.of_every(steps), staged, {whole, last},
                       std::min(columns * copied_columns_, axes_[kWidth].input), target);
  }
  shape.next_tile = tile_width_ * read_bytes_[kWidth] / size_of(read_type_);
  shape.type = read_type_;
  plane_type_ = shape.plane_type();
  const auto generate = [&](int64_t channels) {
    return generate_forward_transform(target, shape, channels);
  };
  transform_.cover(gathers_ ? chunk_ : whole.total, chunk_, generate);
  if (!gathers_) transform_.cover(last.total, chunk_, generate);
}

InputTransform::Patch InputTransform::patch_of(const TileRun& run, const Point& tap) const {
  Patch patch;
  for (int i = 0; i < kAxes; ++i) {
    patch.corner[i] = axes_[i].source(run.first[i], tap[i]);
    patch.inside[i] = steps_inside(patch.corner[i], steps_[i],
                                   i == kWidth ? columns_of(run.tiles) : spans_[i], axes_[i].input);
  }
  return patch;
}

void InputTransform::operator()(const void* input, const TileRun& run, std::span<const Point> taps,
                                Range channels, Word* planes, std::byte* scratch,
                                const InputExtras& extras) const {
  std::byte* const staged = staged_.in(scratch);
  if (gathers_) {
    const Box all{{{0, 1}, {0, spans_[kDepth]}, {0, spans_[kHeight]}, {0, columns_of(run.tiles)}}};
    for_each_row(all, kEveryRow, [&](const Point& row) {
      std::memset(staged + Strides{read_bytes_}.offset(row, 0), 0,
                  all[kWidth].end * read_bytes_[kWidth]);
    });
    float* const weights = gathered_weights_.in(scratch);
    for (int64_t term = 0; term < std::ssize(taps); ++term) {
      if (extras.notes != nullptr)
        std::copy_n(extras.weights, channels.size(), weights + term * term_words_);
      stage(input, patch_of(run, taps[term]), channels, staged + term * term_words_ * kFloatBytes);
    }
    return transform(staged, all, run.tiles, chunk_, {nullptr, weights, extras.notes}, planes,
                     scratch);
  }
  for (const Point& tap : taps) {
    const Patch patch = patch_of(run, tap);
    for (int64_t first = 0; first < channels.size(); first += chunk_) {
      const Range chunk{channels.begin + first,
                        std::min(channels.begin + first + chunk_, channels.end)};
      if (!in_place_) stage(input, patch, chunk, staged);
      InputExtras own = extras;
      if (own.zero_points != nullptr) own.zero_points += first;
      if (own.weights != nullptr) own.weights += first;
      transform(in_place_ ? caller_.at(input, patch.corner, chunk.begin) : staged, patch.inside,
                run.tiles, chunk.size(), own, moved(planes, first * size_of(plane_type_)), scratch);
    }
    planes += term_words_;
  }
}

void InputTransform::stage(const void* input, const Patch& patch, Range channels,
                           std::byte* staged) const {
  Point extents = extents_of(patch.inside);
  if (volume(extents) == 0) return;
  extents[kWidth] = (extents[kWidth] - 1) * copied_columns_ + 1;
  Point first = corner_of(patch.inside);
  std::byte* const to = staged + Strides{read_bytes_}.offset(first, 0);
  for (int i = 0; i < kAxes; ++i) first[i] = patch.corner[i] + first[i] * steps_[i];
  staging_.copy(caller_.at(input, first, channels.begin), to, extents, channels);
}

void InputTransform::transform(const void* origin, const Box& inside, int64_t tiles,
                               int64_t channels, const InputExtras& extras, void* planes,
                               std::byte* scratch) const {
  const void* padding = zeros_.data();
  if (extras.zero_points != nullptr) padding = extras.zero_points;
  const void** const pixels = pixels_.in(scratch);
  list_pixels(origin, inside, columns_of(tiles), padding, pixels);
  const ForwardTransform& kernel = transform_[channels];
  for (int64_t tile = 0; tile < tiles; ++tile) {
    kernel({pixels + tile * tile_width_ * spans_[kDepth] * spans_[kHeight],
            moved(planes, tile * plane_row_ * kFloatBytes), padding,
            extras.notes != nullptr ? extras.notes[tile].energies.data() : nullptr,
            extras.weights});
  }
}

// Neighbouring tiles share the columns in which they overlap.
void InputTransform::list_pixels(const void* origin, const Box& inside, int64_t columns,
                                 const void* padding, const void** pixels) const {
  const int64_t in_column = spans_[kDepth] * spans_[kHeight];
  const bool is_whole = inside[kDepth].size() * inside[kHeight].size() == in_column;
  const Range filled = is_whole ? inside[kWidth] : Range{};
  std::fill_n(pixels, filled.begin * in_column, padding);
  std::fill(pixels + filled.end * in_column, pixels + columns * in_column, padding);
  for_each_row(inside, kEveryRow, [&](const Point& place) {
    const void** entry =
        pixels + place[kWidth] * in_column + place[kDepth] * spans_[kHeight] + place[kHeight];
    const void* pixel = moved(origin, Strides{read_bytes_}.offset(place, 0));
    const int64_t step = read_bytes_[kWidth];
    for (int64_t left = inside[kWidth].size(); left > 0; --left, entry += in_column) {
      *entry = pixel;
      pixel = moved(pixel, step);
    }
  });
}

}  // namespace tilefold::impl::conv
