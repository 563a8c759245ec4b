#include "kernels/common/finish.hpp"

#include "base/arithmetic.hpp"

namespace tilefold::impl {

Finish generate_finish(const Target& target, const FinishShape& shape, const Epilogue& epilogue) {
  constexpr int64_t kMostColumns = 8;  // So many at once fit the registers of any target.
  jit::Builder k(target);
  const int64_t pixel_bytes = round_up(shape.channels, k.lanes()) * kFloatBytes;
  const auto finish_columns = [&](jit::Int sums, TilePlace place, int64_t columns) {
    const jit::Int channel = k.integer(0);
    place.channel = channel;
    k.for_each_vector(shape.channels, [&](int lanes) {
      std::vector<jit::Vec> values(columns);
      for (int64_t i = 0; i < columns; ++i) values[i] = k.load(sums + i * pixel_bytes);
      finish_tile(k, epilogue, {1, static_cast<int>(columns), lanes}, place, values);
      k.advance(sums, k.vector_bytes());
      k.advance(channel, k.lanes());
    });
    k.advance(sums, (columns - 1) * pixel_bytes);
  };
  const auto finish_row = [&](jit::Int sums, TilePlace place) {
    if (shape.columns <= kMostColumns && !parks_sums(epilogue, shape.columns)) {
      return finish_columns(sums, place, shape.columns);
    }
    const jit::Int column = k.integer(0);
    place.column = column;
    k.repeat(shape.columns, [&] {
      finish_columns(sums, place, 1);
      k.advance(column, 1);
    });
  };
  const jit::Int sheet = k.integer(0);
  k.repeat(k.argument(offsetof(FinishArguments, sheets)), [&] {
    const jit::Int sums = k.argument(offsetof(FinishArguments, sums));
    k.advance(sums, k.scaled(sheet, shape.sheet_rows * shape.row_pixels * pixel_bytes));
    const jit::Int row = k.integer(0);
    k.repeat(k.argument(offsetof(FinishArguments, rows)), [&] {
      finish_row(sums,
                 {.tensors_field = offsetof(FinishArguments, tensors), .row = row, .sheet = sheet});
      k.advance(sums, (shape.row_pixels - shape.columns) * pixel_bytes);
      k.advance(row, 1);
    });
    k.advance(sheet, 1);
  });
  return Finish(k);
}

}  // namespace tilefold::impl
