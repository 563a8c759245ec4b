#include "kernels/window.hpp"

#include <map>

namespace tilefold::impl {
namespace {

using jit::Builder;
using jit::Int;
using jit::Vec;

constexpr int64_t kTapsAtOnce = 5;  // Weights held in registers.

class WindowWriter {
 public:
  WindowWriter(Builder& k, const Window& window, const Epilogue& epilogue)
      : k_(k), window_(window), epilogue_(epilogue) {}

  void write() {
    const int64_t tiles = ceil_div(window_.columns, kWindowTilePixels);
    const auto columns_of = [&](int64_t tile) { return nth_share(window_.columns, tiles, tile); };
    for (int64_t first = 0, end = 0; first < tiles; first = end) {
      const Range columns = columns_of(first);
      // Tiles of one size that meet no padding share their code.
      end = first + 1;
      while (end < tiles && is_interior(columns) && is_interior(columns_of(end)) &&
             columns_of(end).size() == columns.size()) {
        ++end;
      }
      k_.repeat(end - first, [&] { all_channels(columns); });
    }
  }

 private:
  int64_t input_column(int64_t column, int64_t tap) const {
    return column * window_.stride + tap * window_.dilation;
  }

  bool is_interior(Range columns) const {
    return window_.inside.contains(input_column(columns.begin, 0)) &&
           window_.inside.contains(input_column(columns.end - 1, window_.width - 1));
  }

  void all_channels(Range columns) {
    const Int input = k_.argument(offsetof(ReduceArguments, input));
    k_.advance(input, k_.scaled(column_, window_.stride * window_.column_stride * kFloatBytes));
    const Int weights = k_.argument(offsetof(ReduceArguments, weights));
    const Int channel = k_.integer(0);
    const auto next_vector = [&](int count) {
      std::vector<Vec> sums(columns.size());
      for (Vec& sum : sums) sum = k_.variable(0.F);
      for_each_tap(k_, input, weights, [&](Int a, Int b) {
        for (int64_t tap = 0; tap < window_.width; tap += kTapsAtOnce) {
          accumulate(sums, columns, {tap, std::min(window_.width, tap + kTapsAtOnce)}, a, b, count);
        }
      });
      finish_tile(k_, epilogue_, {1, static_cast<int>(columns.size()), count},
                  {offsetof(ReduceArguments, tensors), {}, column_, channel}, sums);
      k_.advance(input, k_.vector_bytes());
      k_.advance(weights, k_.vector_bytes());
      k_.advance(channel, k_.lanes());
    };
    k_.for_each_vector(window_.channels, next_vector);
    k_.advance(column_, columns.size());
  }

  // Loads each input column once, and adds it to every sum that reads it.
  void accumulate(const std::vector<Vec>& sums, Range columns, Range taps, Int a, Int b,
                  int count) {
    std::map<int64_t, std::vector<std::pair<Vec, Vec>>> readers;
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const Vec weight = k_.load(b + tap * window_.tap_stride * kFloatBytes);
      for (int64_t i = 0; i < columns.size(); ++i) {
        if (!window_.inside.contains(input_column(columns.begin + i, tap))) continue;
        readers[input_column(i, tap)].emplace_back(sums[i], weight);
      }
    }
    for (const auto& [column, terms] : readers) {
      const Vec value = k_.load(a + column * window_.column_stride * kFloatBytes, count);
      for (const auto& [sum, weight] : terms) k_.accumulate(sum, value, weight);
    }
  }

  Builder& k_;
  const Window& window_;
  const Epilogue& epilogue_;
  Int column_ = k_.integer(0);
};

}  // namespace

ReduceKernel generate_window(const Target& target, const Window& window, const Epilogue& epilogue) {
  Builder k(target);
  WindowWriter(k, window, epilogue).write();
  return ReduceKernel(k);
}

}  // namespace tilefold::impl
