#include "ops/core/tiles/image_tiles.hpp"

namespace tilefold::impl {

bool ImageTiles::suits(const std::array<Axis, kAxes>& axes) {
  constexpr int64_t kMostTaps = 49;
  constexpr int64_t kMostSpan = 1 << 12;  // No product of a span and a stride can then overflow.
  const Axis& depth = axes[kDepth];
  const auto is_small = [](const Axis& axis) {
    return axis.phases <= 2 && axis.span(2) <= kMostSpan;
  };
  return depth.taps == 1 && depth.phases == 1 && !depth.is_padded() &&
         volume(along(axes, &Axis::taps)) <= kMostTaps && std::ranges::all_of(axes, is_small);
}

bool ImageTiles::is_regular() const {
  constexpr size_t kMostForms = 25;
  return rows_.is_regular() && columns_.is_regular() &&
         rows_.runs().size() * columns_.runs().size() <= kMostForms;
}

Point ImageTiles::counts() const {
  return {axes_[kBatch].output, axes_[kDepth].output, rows_.count(), columns_.count()};
}

Point ImageTiles::block_of(int64_t tiles) const {
  const Point all = counts();
  Point block;
  for (int axis = kWidth; axis >= 0; --axis) {
    const int64_t extent = std::max<int64_t>(all[axis], 1);  // The batch may be empty.
    block[axis] = even_block(extent, tiles);
    tiles /= extent;
  }
  return block;
}

Box ImageTiles::outputs_of(Box tiles) const {
  tiles[kHeight] = rows_.outputs_of(tiles[kHeight]);
  tiles[kWidth] = columns_.outputs_of(tiles[kWidth]);
  return tiles;
}

Point ImageTiles::first_input(const Point& tile) const {
  return {axes_[kBatch].source(tile[kBatch], 0), axes_[kDepth].source(tile[kDepth], 0),
          rows_.first_input(tile[kHeight]), columns_.first_input(tile[kWidth])};
}

Point ImageTiles::first_output(Point tile) const {
  tile[kHeight] *= rows_.output_step();
  tile[kWidth] *= columns_.output_step();
  return tile;
}

void ImageTiles::for_each(jit::Builder& k,
                          const std::function<void(const Run&, const Run&)>& body) const {
  const auto along_axis = [&k](const AxisTiles& tiles, size_t counts, size_t counter,
                               const std::function<void(const Run&)>& visit) {
    k.store_int(jit::Builder::field(counter), k.integer(0));
    for (size_t i = 0; i < tiles.runs().size(); ++i) {
      k.repeat(k.argument(counts + i * sizeof(int64_t)), [&] {
        visit(tiles.runs()[i]);
        k.store_int(jit::Builder::field(counter), k.pointer(k.argument(counter) + 1));
      });
    }
  };
  along_axis(rows_, offsetof(TileArguments, rows), offsetof(TileArguments, row), [&](const Run& a) {
    along_axis(columns_, offsetof(TileArguments, columns), offsetof(TileArguments, column),
               [&](const Run& b) { body(a, b); });
  });
}

jit::Int ImageTiles::input(jit::Builder& k, size_t field, const Strides& strides) const {
  const jit::Int pointer = k.argument(field);
  const auto move = [&](const AxisTiles& tiles, size_t counter, int64_t stride) {
    if (tiles.count() == 1) return;
    k.advance(pointer,
              k.scaled(k.argument(counter), tiles.input_step() * stride * size_of(strides.type)));
  };
  move(rows_, offsetof(TileArguments, row), strides.pixel[kHeight]);
  move(columns_, offsetof(TileArguments, column), strides.pixel[kWidth]);
  return pointer;
}

jit::Int ImageTiles::output(jit::Builder& k, jit::Int pointer, const Strides& strides) const {
  const TilePlace here = place(k);
  const int64_t bytes = size_of(strides.type);
  if (here.row) k.advance(pointer, k.scaled(*here.row, strides.pixel[kHeight] * bytes));
  if (here.column) k.advance(pointer, k.scaled(*here.column, strides.pixel[kWidth] * bytes));
  return pointer;
}

TilePlace ImageTiles::place(jit::Builder& k) const {
  const auto coordinate = [&k](const AxisTiles& tiles, size_t counter) -> std::optional<jit::Int> {
    if (tiles.count() == 1) return std::nullopt;
    return k.scaled(k.argument(counter), tiles.output_step());
  };
  return {offsetof(TileArguments, tensors), coordinate(rows_, offsetof(TileArguments, row)),
          coordinate(columns_, offsetof(TileArguments, column))};
}

}  // namespace tilefold::impl
