#include "ops/conv/winograd/input.hpp"

#include <cstring>

#include "base/memory.hpp"

namespace tilefold::impl::conv {

namespace {

// So many tiles share the work on the columns in which they overlap. A longer row of them would
// have left L1 when the kernel comes back for its next channels.
constexpr int64_t kTilesAtOnce = 4;

// Blocks are read one at a time, if each is whole vectors and no chunk starts within one.
bool has_usable_blocks(const TiledTensor& tensor, const Target& target) {
  const int64_t block = tensor.strides.block;
  return block % target.lanes == 0 && (tensor.groups == 1 || tensor.channels % block == 0) &&
         (tensor.chunk % block == 0 || tensor.chunk >= tensor.channels);
}

// Whether a prologue reads the tensor where it lies.
bool is_mapped_directly(const TiledTensor& tensor) {
  return !tensor.prologue.empty() && tensor.strides.has_contiguous_channels();
}

int64_t channels_at_a_time(const TiledTensor& tensor, const Tile& tile, bool in_place) {
  if (is_mapped_directly(tensor)) {  // It is fastest on whole pixels.
    return std::min(tensor.chunk,
                    kMostStagedTileFloats / tile.positions() / kLineFloats * kLineFloats);
  }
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
                               int64_t plane_row, int64_t longest_run, const Cpu& cpu,
                               ScratchLayout& layout)
    : axes_(tensor.axes),
      tile_width_(tile.outputs[kWidth]),
      caller_(tensor.strides),
      plane_row_(plane_row),
      term_words_(tensor.term_words),
      gathers_(gathers_terms(tensor.channels, tensor.terms, caller_.type)),
      in_place_(!gathers_ && tensor.prologue.empty() &&
                (caller_.has_contiguous_channels() || has_usable_blocks(tensor, cpu.target))),
      chunk_(gathers_ ? tensor.terms * tensor.channels
                      : channels_at_a_time(tensor, tile, in_place_)),
      read_type_(in_place_ || is_integer(caller_.type) ? caller_.type : Type::f32),
      zeros_(chunk_),
      piece_tiles_(longest_run) {
  for (int i = 0; i < kAxes; ++i) {
    steps_[i] = tile.input_step(axes_[i], i);
    if (i > kBatch) spans_[i] = std::ssize(shape.matrices[i - kDepth][0]);
    read_bytes_[i] = steps_[i] * caller_.pixel[i] * size_of(caller_.type);
  }
  if (tile.fold > 0) spans_ = tile.points();
  const int64_t columns = columns_of(longest_run);
  pixels_ = layout.add<const void*>(columns * spans_[kDepth] * spans_[kHeight]);
  if (gathers_ && shape.measures) gathered_weights_ = layout.add<float>(chunk_);
  plan_bytes_made() += bytes_of(zeros_);
  if (!in_place_) plan_staging(tensor, longest_run, cpu.target, layout);
  // Larger tiles have too many products for that to pay.
  if (cpu.tuning.stores_stall_fmas && shape.matrices[2].size() <= 6)
    shape.arithmetic = Arithmetic::split;
  shape.read_ahead = std::min(kTilesAtOnce, piece_tiles_) * tile_width_ * read_bytes_[kWidth] /
                     size_of(read_type_);
  shape.type = read_type_;
  plane_type_ = shape.plane_type();
  const auto generate = [&](int64_t channels) {
    return generate_forward_transform(cpu.target, shape,
                                      {tile_width_, plane_row, sizeof(TileNotes)}, channels);
  };
  transform_.cover(gathers_ ? chunk_ : tensor.chunk, chunk_, generate);
  if (!gathers_) transform_.cover(tensor.channels % tensor.chunk, chunk_, generate);
}

void InputTransform::plan_staging(const TiledTensor& tensor, int64_t longest_run,
                                  const Target& target, ScratchLayout& layout) {
  const int64_t pixel = round_up(chunk_, target.lanes);
  if (is_mapped_directly(tensor) && !gathers_) {
    // A piece fits L1 if it can, but is no narrower than the tiles' overlap.
    constexpr int64_t kPieceFloats = 4 << 10;
    const int64_t tile_floats = spans_[kDepth] * spans_[kHeight] * tile_width_ * pixel;
    const int64_t overlapped = ceil_div(spans_[kWidth] - tile_width_, tile_width_);
    piece_tiles_ =
        std::clamp<int64_t>(std::max(kPieceFloats / tile_floats, overlapped), 1, longest_run);
  } else if (steps_[kWidth] <= 4 && !gathers_) {
    copied_columns_ = steps_[kWidth];  // A span is copied faster than it could be picked from.
  }
  const int64_t columns = columns_of(piece_tiles_) * copied_columns_;
  const int64_t row = spread_stride(columns * pixel);
  read_bytes_ = {0, spans_[kHeight] * row, row, copied_columns_ * pixel};
  for (int64_t& stride : read_bytes_) stride *= size_of(read_type_);
  const int64_t piece_bytes = spans_[kDepth] * read_bytes_[kDepth];
  staged_ = {layout.add<std::byte>(piece_bytes),
             layout.add<std::byte>(piece_tiles_ < longest_run ? piece_bytes : 0)};
  InputBoxes boxes{.steps = steps_,
                   .to = {{0, spans_[kHeight] * row, row, pixel}, 1, read_type_},
                   .usual_columns = std::min(columns, axes_[kWidth].input),
                   .prefetched = piece_tiles_ * tile_width_};
  boxes.steps[kWidth] /= copied_columns_;
  copy_ = InputCopy(caller_, tensor.prologue, boxes,
                    {{tensor.chunk, chunk_}, {tensor.channels % tensor.chunk, chunk_}}, target);
}

InputTransform::Patch InputTransform::patch_of(const TileRun& run, const Point& tap,
                                               Range tiles) const {
  Patch patch;
  for (int i = 0; i < kAxes; ++i) {
    const Range read = i == kWidth ? new_columns(tiles) : Range{0, spans_[i]};
    patch.corner[i] = axes_[i].source(run.first[i], tap[i]) + read.begin * steps_[i];
    patch.inside[i] = steps_inside(patch.corner[i], steps_[i], read.size(), axes_[i].input);
  }
  return patch;
}

void InputTransform::operator()(const InputData& input, const TileRun& run,
                                std::span<const Point> taps, Range channels, Word* planes,
                                std::byte* scratch, const InputExtras& extras) const {
  if (gathers_) {
    std::byte* const staged = staged_[0].in(scratch);
    const Box all{{{0, 1}, {0, spans_[kDepth]}, {0, spans_[kHeight]}, {0, columns_of(run.tiles)}}};
    for_each_row(all, kEveryRow, [&](const Point& row) {
      std::memset(staged + Strides{read_bytes_}.offset(row, 0), 0,
                  all[kWidth].end * read_bytes_[kWidth]);
    });
    float* const weights = gathered_weights_.in(scratch);
    for (int64_t term = 0; term < std::ssize(taps); ++term) {
      if (extras.notes != nullptr)
        std::copy_n(extras.weights, channels.size(), weights + term * term_words_);
      stage(input, patch_of(run, taps[term], {0, run.tiles}), channels,
            staged + term * term_words_ * kFloatBytes);
    }
    return transform(staged, all, {0, run.tiles}, chunk_, {nullptr, weights, extras.notes}, planes,
                     scratch);
  }
  for (const Point& tap : taps) {
    for (int64_t first = 0; first < channels.size(); first += chunk_) {
      const Range chunk{channels.begin + first,
                        std::min(channels.begin + first + chunk_, channels.end)};
      InputExtras own = extras;
      if (own.zero_points != nullptr) own.zero_points += first;
      if (own.weights != nullptr) own.weights += first;
      for (int64_t piece = 0; piece * piece_tiles_ < run.tiles; ++piece) {
        const Range tiles = nth_block(run.tiles, piece_tiles_, piece);
        const Patch patch = patch_of(run, tap, tiles);
        std::byte* const staged = staged_[piece % 2].in(scratch);
        if (!in_place_) stage(input, patch, chunk, staged);
        transform(in_place_ ? caller_.at(input.values, patch.corner, chunk.begin) : staged,
                  patch.inside, tiles, chunk.size(), own,
                  moved(planes, first * size_of(plane_type_)), scratch);
      }
    }
    planes += term_words_;
  }
}

void InputTransform::stage(const InputData& input, const Patch& patch, Range channels,
                           std::byte* staged) const {
  Point extents = extents_of(patch.inside);
  if (volume(extents) == 0) return;
  extents[kWidth] = (extents[kWidth] - 1) * copied_columns_ + 1;
  Point first = corner_of(patch.inside);
  std::byte* const to = staged + Strides{read_bytes_}.offset(first, 0);
  for (int i = 0; i < kAxes; ++i) first[i] = patch.corner[i] + first[i] * steps_[i];
  copy_(input, first, extents, channels, to);
}

// `origin` and `inside` are those of the tiles' new columns. The others have been listed.
void InputTransform::transform(const void* origin, const Box& inside, Range tiles, int64_t channels,
                               const InputExtras& extras, void* planes, std::byte* scratch) const {
  const void* padding = zeros_.data();
  if (extras.zero_points != nullptr) padding = extras.zero_points;
  const void** const pixels = pixels_.in(scratch);
  const int64_t in_column = spans_[kDepth] * spans_[kHeight];
  const Range columns = new_columns(tiles);
  list_pixels(origin, inside, columns.size(), padding, pixels + columns.begin * in_column);
  const ForwardTransform& kernel = transform_[channels];
  for (int64_t tile = tiles.begin; tile < tiles.end; tile += kTilesAtOnce) {
    kernel({pixels + tile * tile_width_ * in_column, std::min(kTilesAtOnce, tiles.end - tile),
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
