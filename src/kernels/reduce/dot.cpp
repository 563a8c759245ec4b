#include "kernels/reduce/dot.hpp"

#include "kernels/common/lane_sums.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

// Gives the taps to take at once. Their weights take a third of the registers at most.
int64_t dot_taps_at_once(const Target& target, int64_t channels, int64_t row_taps) {
  constexpr int64_t kMost = 5;
  return even_block(row_taps, std::min(kMost, (target.registers - 2) / 3 / channels));
}

// Adds the products of some taps with one vector of inputs.
void accumulate_dots(Builder& k, const Dot& dot, Range tile, Range taps, Int input, Int weights,
                     int lanes, const std::vector<Vec>& sums) {
  std::vector<Vec> held;
  for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
    for (int j = 0; j < dot.channels; ++j) {
      const int64_t offset = tap * dot.weight_tap_stride + j * dot.weight_channel_stride;
      held.push_back(k.load(weights + offset * kFloatBytes, lanes));
    }
  }
  for (const auto& [column, readers] : dot.taps.readers(tile, taps)) {
    const Vec value = k.load(input + column * dot.column_stride * kFloatBytes, lanes);
    for (const auto [output, tap] : readers) {
      for (int j = 0; j < dot.channels; ++j) {
        k.accumulate(sums[output * dot.channels + j], value, held[tap * dot.channels + j]);
      }
    }
  }
}

// A vector for each pixel, with its channels in the first lanes.
std::vector<Vec> dot_products(Builder& k, const Dot& dot, const PrefetchStreams& streams,
                              Int column, Range tile) {
  std::vector<Vec> pixels(tile.size());
  if (!dot.taps.has_any_inside(tile)) {
    for (Vec& pixel : pixels) pixel = k.variable(0.F);
    return pixels;
  }
  std::vector<Vec> sums(tile.size() * dot.channels);
  for (Vec& sum : sums) sum = k.variable(0.F);
  const int64_t at_once = dot_taps_at_once(k.target(), dot.channels, dot.taps.count);
  const Int input = k.argument(offsetof(ReduceArguments, input));
  k.advance(input, k.scaled(column, dot.taps.stride * dot.column_stride * kFloatBytes));
  for_each_tap(k, input, {}, [&](Int a, Int b) {
    k.for_each_vector(dot.depth, [&](int lanes) {
      for (int64_t i = 0; i * at_once < dot.taps.count; ++i) {
        accumulate_dots(k, dot, tile, nth_block(dot.taps.count, at_once, i), a, b, lanes, sums);
      }
      k.advance(a, k.vector_bytes());
      k.advance(b, k.vector_bytes());
      streams.fetch(0, 1);
      streams.advance();
    });
  });
  for (size_t i = 0; i < pixels.size(); ++i) {
    pixels[i] = add_lanes(k, std::span(sums).subspan(i * dot.channels, dot.channels));
  }
  return pixels;
}

}  // namespace

int dot_tile_pixels(const Target& target, int64_t channels, int64_t row_taps) {
  // Beside the sums, registers must hold the weights, an input, and one for a partial load.
  const int64_t weights = dot_taps_at_once(target, channels, row_taps) * channels;
  const int64_t spare = std::max<int64_t>(weights + 2, kEpilogueRegisters);
  // Without shared loads, more pixels only make more streams for the cache to follow.
  const int64_t most = row_taps > 1 ? 24 : 12;
  return static_cast<int>(std::min(most, (target.registers - spare) / channels));
}

int64_t dot_prefetch_steps(const Target& target, const Dot& dot) {
  return ceil_div(dot.columns, dot_tile_pixels(target, dot.channels, dot.taps.count)) *
         ceil_div(dot.depth, target.lanes);
}

ReduceKernel generate_dot(const Target& target, const Dot& dot, const PrefetchPaces& fastest,
                          const Epilogue& epilogue) {
  Builder k(target);
  const Int column = k.integer(0);
  const PrefetchStreams streams(k, fastest);
  const int widest = dot_tile_pixels(target, dot.channels, dot.taps.count);
  for_each_tile(k, dot.columns, widest, dot.taps, [&](Range tile) {
    finish_tile(k, epilogue, {1, static_cast<int>(tile.size()), dot.channels},
                {.tensors_field = offsetof(ReduceArguments, tensors), .column = column},
                dot_products(k, dot, streams, column, tile));
    k.advance(column, tile.size());
  });
  return ReduceKernel(k);
}

}  // namespace tilefold::impl
