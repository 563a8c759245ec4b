#include "kernels/common/map_kernel.hpp"

#include "base/arithmetic.hpp"

namespace tilefold::impl {

MapKernel::MapKernel(const Target& target, int64_t channels, const Epilogue::Access& input,
                     const Epilogue& epilogue, int64_t columns_ahead) {
  constexpr int64_t kTileVectors = 4;
  const int64_t vectors = even_block(ceil_div(channels, target.lanes), kTileVectors);
  const int64_t width = vectors * target.lanes;
  const int64_t size = size_of(input.type);
  step_columns_ = static_cast<int>(kTileVectors / vectors);

  jit::Builder k(target);
  const auto map_tile = [&](jit::Int from, const TilePlace& place, int columns, int count) {
    std::vector<jit::Vec> values;
    for (int column = 0; column < columns; ++column) {
      for (int first = 0; first < count; first += k.lanes()) {
        const jit::Address at = from + (column * input.column + first * input.channel) * size;
        values.push_back(input.channel == 0
                             ? k.broadcast(at, input.type)
                             : k.load(at, std::min(k.lanes(), count - first), input.type));
        if (columns_ahead > 0 && first * size % kLineBytes == 0) {
          k.prefetch_l2(at + columns_ahead * input.column * size);
        }
      }
    }
    finish_tile(k, epilogue, {1, columns, count}, place, values);
  };

  const jit::Int row_start = k.argument(offsetof(Arguments, input));
  const jit::Int row = k.integer(0);
  k.repeat(k.argument(offsetof(Arguments, rows)), [&] {
    const jit::Int from = k.pointer(row_start + 0);
    const jit::Int column = k.integer(0);
    const auto map_columns = [&](size_t turns_field, int columns) {
      k.repeat(k.argument(turns_field), [&] {
        const jit::Int channel = k.integer(0);
        const TilePlace place{offsetof(Arguments, tensors), row, column, channel};
        k.repeat(channels / width, [&] {
          map_tile(from, place, columns, static_cast<int>(width));
          k.advance(from, width * input.channel * size);
          k.advance(channel, width);
        });
        const int64_t rest = channels % width;
        if (rest > 0) map_tile(from, place, columns, static_cast<int>(rest));
        k.advance(from, (columns * input.column - (channels - rest) * input.channel) * size);
        k.advance(column, columns);
      });
    };
    map_columns(offsetof(Arguments, steps), step_columns_);
    if (step_columns_ > 1) map_columns(offsetof(Arguments, rest), 1);
    k.advance(row_start, input.row * size);
    k.advance(row, 1);
  });
  kernel_ = jit::Kernel<Arguments>(k);
}

}  // namespace tilefold::impl
