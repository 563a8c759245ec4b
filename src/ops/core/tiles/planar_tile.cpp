#include "ops/core/tiles/planar_tile.hpp"

#include <algorithm>
#include <utility>

namespace tilefold::impl {

std::optional<ImageTiles> planar_tiles(const std::array<Axis, kAxes>& axes, const Strides& input,
                                       const Destination& destination, const Target& target) {
  constexpr int64_t kMostRows = 7;
  constexpr int64_t kMostVectors = 6;  // The longest epilogue has room for no more in a row.
  const Axis& width = axes[kWidth];
  const auto is_planar = [](const Strides& tensor) {
    return tensor.block == 1 && (tensor.pixel[kWidth] == 0 || tensor.pixel[kWidth] == 1);
  };
  if (!ImageTiles::suits(axes) || width.stride > 2 || width.phases > 1 ||
      2 * width.output <= target.lanes || input.block > 1 || input.pixel[kWidth] != 1 ||
      !std::ranges::all_of(destination.tensors, is_planar)) {
    return std::nullopt;
  }
  // Rows that share their inputs also share their loads.
  const Axis& height = axes[kHeight];
  const bool is_tall = height.taps > 1 || width.output <= target.lanes;
  const ImageTiles tiles(axes, is_tall ? even_block(height.output, kMostRows / height.phases) : 1,
                         (is_tall ? 1 : kMostVectors / height.phases) * target.lanes);
  return tiles.is_regular() ? std::optional(tiles) : std::nullopt;
}

PlanarTasks::PlanarTasks(const ImageTiles& image, int64_t all_channels, int64_t tiles_each) {
  const int64_t in_plane = capped_product(image.rows().count(), image.columns().count());
  channels = even_block(all_channels, tiles_each / in_plane);
  block = image.block_of(tiles_each / channels);
}

PlanarTile::PlanarTile(jit::Builder& k, const ImageTiles& image, const Strides& strides,
                       jit::Int channel, const ImageTiles::Run& rows,
                       const ImageTiles::Run& columns)
    : k_(k),
      image_(image),
      strides_(strides),
      channel_(channel),
      rows_(rows),
      columns_(columns),
      input_(image.input(k, offsetof(TileArguments, input), strides)) {
  k.advance(input_, k.scaled(channel, strides.channel * size_of(strides.type)));
}

void PlanarTile::for_each(jit::Builder& k, const ImageTiles& image, const Strides& input,
                          const std::function<void(jit::Int)>& begin,
                          const std::function<void(const PlanarTile&)>& body) {
  const jit::Int channel = k.integer(0);
  k.repeat(k.argument(offsetof(TileArguments, channels)), [&] {
    if (begin) begin(channel);
    image.for_each(k, [&](const ImageTiles::Run& rows, const ImageTiles::Run& columns) {
      body({k, image, input, channel, rows, columns});
    });
    k.advance(channel, 1);
  });
}

// At a stride of 2, each quad of lanes takes two inputs from each of two vectors, which is the
// cheapest shuffle. Only the results are put in order.
int64_t PlanarTile::output_in(int64_t vector, int lane) const {
  if (width().stride == 2) lane = (lane & 2) / 2 * (k_.lanes() / 2) + lane / 4 * 2 + (lane & 1);
  return vector * k_.lanes() + lane;
}

// Gives a row's inputs from `column` on, and anything in the lanes that the tile does not read.
// Where rows adjoin, a load may run on into the tile's other rows.
jit::Vec PlanarTile::load(int64_t row, int64_t column) const {
  const int64_t pitch = strides_.pixel[kHeight];
  Range readable = columns_.form.inputs;
  if (pitch == width().input) {
    readable.begin += (rows().inputs.begin - row) * pitch;
    readable.end += (rows().inputs.end - 1 - row) * pitch;
  }
  const int64_t count = std::min<int64_t>(readable.size(), k_.lanes());
  const int64_t first = std::clamp(column, readable.begin, readable.end - count);
  const jit::Vec loaded = k_.load(input_ + (row * pitch + first) * size_of(strides_.type),
                                  static_cast<int>(count), strides_.type);
  if (first == column) return loaded;
  jit::Lanes pattern{};
  for (int i = 0; i < k_.lanes(); ++i)
    pattern[i] = std::clamp<int64_t>(column - first + i, 0, count - 1);
  return k_.shuffle(loaded, loaded, pattern);
}

jit::Vec PlanarTile::padded(jit::Vec values, int64_t vector, int64_t tap, uint32_t padding) const {
  jit::Lanes kept{};
  jit::Lanes filled{};
  bool meets_padding = false;
  for (int lane = 0; lane < k_.lanes(); ++lane) {
    const int64_t input = width().source(column_at(vector, lane), tap);
    const bool is_padding =
        output_in(vector, lane) < columns_.form.outputs && (input < 0 || input >= width().input);
    kept[lane] = is_padding ? 0 : ~0U;
    filled[lane] = is_padding ? padding : 0;
    meets_padding = meets_padding || is_padding;
  }
  if (!meets_padding) return values;
  values = k_.compute(jit::Op::bit_and, {values, k_.constant_lanes(kept)});
  return padding == 0 ? values : bit_or(values, k_.constant_lanes(filled));
}

// Reads one tap, or at a stride of 2 perhaps a pair that shares its loads.
void PlanarTile::read_taps(int64_t row, int64_t vector, Range taps, uint32_t padding,
                           const Visit& visit) const {
  const int lanes = k_.lanes();
  const int64_t column = vector * lanes * width().stride + taps.begin * width().dilation;
  const jit::Vec low = load(row, column);
  if (width().stride == 1)
    return visit(vector, taps.begin, padded(low, vector, taps.begin, padding));
  const int back = taps.size() == 1 ? 1 : 0;  // A lone tap must not read past its last input.
  const jit::Vec high = load(row, column + lanes - back);
  for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
    jit::Lanes pattern{};
    for (int i = 0; i < lanes; ++i) {
      pattern[i] = ((i & 2) == 0 ? 0 : lanes + back) + i / 4 * 4 + (i & 1) * 2 + (tap - taps.begin);
    }
    visit(vector, tap, padded(k_.shuffle(low, high, pattern), vector, tap, padding));
  }
}

// The hardware does not follow a tile's many short rows, so each asks for its place in a later
// tile.
void PlanarTile::prefetch(int64_t row) const {
  constexpr int64_t kBytesAhead = 2048;
  const int64_t step = image_.rows().input_step();
  const int64_t pitch = strides_.pixel[kHeight] * size_of(strides_.type);
  if (step == 1 || pitch <= 0 || row < rows().inputs.end - step) return;
  k_.prefetch_l2(input_ + (row * pitch + round_up(kBytesAhead, step * pitch)));
}

void PlanarTile::read(int64_t row, uint32_t padding, const Visit& visit) const {
  if (columns_.form.terms.empty()) return;
  prefetch(row);
  for (Range taps; taps.end < width().taps;) {
    // A pair starts at an even column, so that its loads are likely to be aligned.
    const bool is_pair = width().stride == 2 && width().dilation == 1 &&
                         width().source(0, taps.end) % 2 == 0 && taps.end + 1 < width().taps;
    taps = {taps.end, taps.end + (is_pair ? 2 : 1)};
    for (int64_t vector = 0; vector < vectors(); ++vector) {
      read_taps(row, vector, taps, padding, visit);
    }
  }
}

// To the epilogue, the columns are channels and the channels are sheets.
void PlanarTile::finish(const Destination& destination, std::vector<jit::Vec> results) const {
  if (width().stride == 2) {
    jit::Lanes order{};
    for (int lane = 0; lane < k_.lanes(); ++lane) order[output_in(0, lane)] = lane;
    const jit::Vec pattern = k_.variable(k_.constant_lanes(order));
    for (jit::Vec& result : results) result = k_.permute(pattern, result);
  }
  Epilogue epilogue{destination.post_ops, {}};
  for (const Strides& tensor : destination.tensors) {
    epilogue.tensors.push_back(
        {tensor.pixel[kHeight], 0, tensor.pixel[kWidth], tensor.type, tensor.channel});
  }
  TilePlace place = image_.place(k_);
  place.channel = std::exchange(place.column, std::nullopt);
  place.sheet = channel_;
  finish_tile(k_, epilogue,
              {static_cast<int>(rows().outputs), 1, static_cast<int>(columns_.form.outputs)}, place,
              std::move(results));
}

}  // namespace tilefold::impl
