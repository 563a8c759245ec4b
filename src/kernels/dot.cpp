#include "kernels/dot.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

// In every quad, the sums of a's two pairs of neighbours and then those of b's.
Vec add_pairs(Builder& k, Vec a, Vec b) {
  const auto unzip = [&](int half) {
    jit::Lanes pattern{};
    for (int i = 0; i < k.lanes(); ++i) {
      pattern[i] = (i & 2) / 2 * k.lanes() + i / 4 * 4 + (i & 1) * 2 + half;
    }
    return k.shuffle(a, b, pattern);
  };
  return unzip(0) + unzip(1);
}

// Lane i of the result is the sum of all lanes of sums[i], for up to four of them.
Vec add_lanes(Builder& k, std::span<const Vec> sums) {
  const auto at = [&](size_t i) { return sums[std::min(i, sums.size() - 1)]; };
  const Vec first = add_pairs(k, at(0), at(1));
  Vec total = add_pairs(k, first, sums.size() > 2 ? add_pairs(k, at(2), at(3)) : first);
  for (int distance = 4; distance < k.lanes(); distance *= 2) {
    jit::Lanes pattern{};
    for (int i = 0; i < k.lanes(); ++i) pattern[i] = i ^ distance;
    total = total + k.shuffle(total, total, pattern);
  }
  return total;
}

void write_dot_tile(Builder& k, const Dot& dot, const Epilogue& epilogue,
                    const PrefetchStreams& streams, Int column, int columns) {
  std::vector<Vec> sums(size_t{1} * columns * dot.channels);
  for (Vec& sum : sums) sum = k.variable(0.F);
  const Int input = k.argument(offsetof(ReduceArguments, input));
  k.advance(input, k.scaled(column, dot.column_stride * kFloatBytes));
  for_each_tap(k, input, {}, [&](Int a, Int b) {
    k.for_each_vector(dot.depth, [&](int lanes) {
      std::array<Vec, kMostDotChannels> weights;
      for (int j = 0; j < dot.channels; ++j) {
        weights[j] = k.load(b + j * dot.depth * kFloatBytes, lanes);
      }
      for (int i = 0; i < columns; ++i) {
        const Vec value = k.load(a + i * dot.column_stride * kFloatBytes, lanes);
        for (int j = 0; j < dot.channels; ++j) {
          k.accumulate(sums[i * dot.channels + j], value, weights[j]);
        }
      }
      k.advance(a, k.vector_bytes());
      k.advance(b, k.vector_bytes());
      streams.fetch(0, 1);
      streams.advance();
    });
  });
  std::vector<Vec> pixels(columns);
  for (size_t i = 0; i < pixels.size(); ++i) {
    pixels[i] = add_lanes(k, std::span(sums).subspan(i * dot.channels, dot.channels));
  }
  finish_tile(k, epilogue, {1, columns, dot.channels},
              {.tensors_field = offsetof(ReduceArguments, tensors), .column = column}, pixels);
  k.advance(column, columns);
}

}  // namespace

int dot_tile_pixels(const Target& target, int64_t channels) {
  // Beside the sums: the weights, an input, and one for a partial load.
  const int64_t spare = std::max<int64_t>(channels + 2, kEpilogueRegisters);
  return static_cast<int>(std::min<int64_t>(12, (target.registers - spare) / channels));
}

int64_t dot_prefetch_steps(const Target& target, const Dot& dot) {
  return ceil_div(dot.columns, dot_tile_pixels(target, dot.channels)) *
         ceil_div(dot.depth, target.lanes);
}

ReduceKernel generate_dot(const Target& target, const Dot& dot, const PrefetchPaces& fastest,
                          const Epilogue& epilogue) {
  Builder k(target);
  const Int column = k.integer(0);
  const PrefetchStreams streams(k, fastest);
  for_each_tile(k, dot.columns, dot_tile_pixels(target, dot.channels),
                [&](int columns) { write_dot_tile(k, dot, epilogue, streams, column, columns); });
  return ReduceKernel(k);
}

}  // namespace tilefold::impl
