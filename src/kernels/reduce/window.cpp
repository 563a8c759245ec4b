#include "kernels/reduce/window.hpp"

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

constexpr int64_t kTapsAtOnce = 5;  // Weights held in registers.

class WindowWriter {
 public:
  WindowWriter(Builder& k, const Window& window, const PrefetchPaces& fastest,
               const Epilogue& epilogue)
      : k_(k), window_(window), epilogue_(epilogue), fastest_(fastest) {}

  void write() {
    for_each_tile(k_, window_.columns, window_tile_pixels(k_.target(), window_.taps.count),
                  window_.taps, [&](Range columns) { all_channels(columns); });
  }

 private:
  // One input of each of a vector's groups, at one entry of the tap table.
  struct Term {
    Int input;
    Int weights;
    int64_t groups;
    int64_t group_input;
    Vec offsets;
  };

  int64_t input_bytes() const { return size_of(window_.input_type); }

  void all_channels(Range columns) {
    const Int input = k_.argument(offsetof(ReduceArguments, input));
    k_.advance(input,
               k_.scaled(column_, window_.taps.stride * window_.column_stride * input_bytes()));
    const Int weights = k_.argument(offsetof(ReduceArguments, weights));
    const Int channel = k_.integer(0);
    const auto next_vector = [&](int64_t groups) {
      const auto outputs = static_cast<int>(groups * window_.group_outputs);
      const TileShape shape{1, static_cast<int>(columns.size()), outputs};
      const TilePlace place{offsetof(ReduceArguments, tensors), {}, column_, channel};
      std::vector<Vec> sums(columns.size());
      for (Vec& sum : sums) sum = k_.variable(0.F);
      const Vec offsets = window_.has_offsets ? load_offsets(channel, outputs) : Vec{};
      const PrefetchStreams streams(k_, fastest_);
      for_each_tap(k_, input, weights, [&](Int a, Int b) {
        streams.fetch(0, 1);
        for (int64_t j = 0; j < window_.group_inputs; ++j) {
          for (int64_t i = 0; i < ceil_div(window_.taps.count, kTapsAtOnce); ++i) {
            accumulate(sums, columns, nth_block(window_.taps.count, kTapsAtOnce, i),
                       {a, b, groups, j, offsets});
          }
        }
        streams.advance();
      });
      streams.put_back();  // A long epilogue needs the registers.
      finish_tile(k_, epilogue_, shape, place, sums);
      k_.advance(input, groups * window_.group_inputs * input_bytes());
      k_.advance(weights, outputs * kFloatBytes);
      k_.advance(channel, outputs);
    };
    const int64_t at_once = window_groups(k_.lanes(), window_.group_inputs, window_.group_outputs);
    k_.repeat(window_.groups / at_once, [&] { next_vector(at_once); });
    if (window_.groups % at_once != 0) next_vector(window_.groups % at_once);
    k_.advance(column_, columns.size());
  }

  // Loads each input column once, and adds it to every sum that reads it.
  void accumulate(const std::vector<Vec>& sums, Range columns, Range taps, const Term& term) {
    const auto lanes = static_cast<int>(term.groups * window_.group_outputs);
    const auto weight_at = [&](int64_t tap) {
      return term.weights +
             (tap * window_.weight_tap_stride + term.group_input * window_.weight_row_stride) *
                 kFloatBytes;
    };
    std::vector<Vec> weights;
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      weights.push_back(k_.load(weight_at(tap), lanes));
    }
    const std::optional<Vec> pattern = window_lanes(k_, window_, term.groups, term.group_input);
    for (const auto& [column, readers] : window_.taps.readers(columns, taps)) {
      const Vec value = load_input(term, column, pattern);
      for (const auto [output, tap] : readers) {
        k_.accumulate(sums[output], value, weights[tap], window_.product);
      }
    }
  }

  Vec load_offsets(Int channel, int count) {
    const Int place = k_.argument(offsetof(ReduceArguments, start));
    k_.advance(place, k_.scaled(channel, sizeof(int32_t)));
    return k_.load(place + 0, count);
  }

  Vec load_input(const Term& term, int64_t column, const std::optional<Vec>& pattern) {
    const jit::Address place = term.input + column * window_.column_stride * input_bytes();
    const auto count = static_cast<int>(term.groups * window_.group_inputs);
    Vec loaded = is_integer(window_.product) ? k_.load_bits(place, count, window_.input_type)
                                             : k_.load(place, count, window_.input_type);
    if (window_.has_offsets) loaded = bit_add(loaded, term.offsets);
    return pattern ? k_.permute(*pattern, loaded) : loaded;
  }

  Builder& k_;
  const Window& window_;
  const Epilogue& epilogue_;
  Int column_ = k_.integer(0);
  PrefetchPaces fastest_;
};

}  // namespace

std::optional<Vec> window_lanes(Builder& k, const Window& window, int64_t groups,
                                int64_t group_input) {
  if (window.group_inputs * window.group_outputs == 1) return std::nullopt;
  jit::Lanes pattern{};
  for (int64_t lane = 0; lane < groups * window.group_outputs; ++lane) {
    pattern[lane] = lane / window.group_outputs * window.group_inputs + group_input;
  }
  return k.variable(k.constant_lanes(pattern));
}

int64_t window_prefetch_steps(const Target& target, const Window& window) {
  return ceil_div(window.columns, window_tile_pixels(target, window.taps.count)) *
         ceil_div(window.groups,
                  window_groups(target.lanes, window.group_inputs, window.group_outputs));
}

ReduceKernel generate_window(const Target& target, const Window& window,
                             const PrefetchPaces& fastest, const Epilogue& epilogue) {
  Builder k(target);
  WindowWriter(k, window, fastest, epilogue).write();
  return ReduceKernel(k);
}

}  // namespace tilefold::impl
